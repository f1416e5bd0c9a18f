//! Host names in SIP addresses.

use std::net::{IpAddr, SocketAddr};

use futures_util::future::BoxFuture;
use rsipstack::transport::SipAddr;
use rsipstack::transport::transport_layer::DomainResolver;

/// Gives the same reachable address each time. With rotating records, the system's first answer
/// would send a CANCEL to another server than its INVITE, or to IPv6 from an IPv4 socket.
pub struct SteadyResolver {
    pub own_ip: IpAddr,
}

impl SteadyResolver {
    fn choose(&self, found: impl Iterator<Item = SocketAddr>) -> Option<SocketAddr> {
        found
            .filter(|address| address.is_ipv4() == self.own_ip.is_ipv4())
            .min()
    }
}

impl DomainResolver for SteadyResolver {
    fn resolve<'own, 'target, 'lookup>(
        &'own self,
        target: &'target SipAddr,
    ) -> BoxFuture<'lookup, rsipstack::Result<SipAddr>>
    where
        'own: 'lookup,
        'target: 'lookup,
    {
        Box::pin(async move {
            let name = target.addr.host.to_string();
            let port = target.addr.port.map_or(5060, |port| port.value());
            let failed = |cause: &dyn std::fmt::Display| {
                rsipstack::Error::DnsResolutionError(format!("{name}: {cause}"))
            };
            let found = tokio::net::lookup_host((name.as_str(), port))
                .await
                .map_err(|error| failed(&error))?;
            let address = self
                .choose(found)
                .ok_or_else(|| failed(&"no address in the IP version of `sip.listen`"))?;
            Ok(SipAddr {
                r#type: target.r#type,
                addr: address.into(),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_the_records_does_not_matter() {
        let resolver = SteadyResolver {
            own_ip: [192, 0, 2, 1].into(),
        };
        let mut records = ["[2001:db8::1]:5060", "192.0.2.9:5060", "192.0.2.8:5060"];
        for _ in 0..records.len() {
            records.rotate_left(1);
            let chosen = resolver.choose(records.iter().map(|record| record.parse().unwrap()));
            assert_eq!(chosen.unwrap().to_string(), "192.0.2.8:5060");
        }
    }
}
