//! The `[sip]` table.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use rsipstack::dialog::authenticate::Credential;
use rsipstack::sip::{Host, HostWithPort};
use rsipstack::transport::TlsConfig;
use rsipstack::transport::tls::ReloadableCertResolver;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

use super::destination::SipUser;

const PASSWORD_VARIABLE: &str = "MEDIA_PROXY_SIP_PASSWORD";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SipConfig {
    #[serde(default = "default_listen")]
    pub listen: SocketAddr,
    pub public_ip: Option<IpAddr>,
    pub trunk: TrunkAddress,
    #[serde(default)]
    pub transport: SipTransport,
    /// The trunk's other signalling addresses.
    #[serde(default)]
    pub accept_from: Vec<Network>,
    pub routing_number: Option<SipUser>,
    caller_id: Option<SipUser>,
    username: Option<SipUser>,
    password: Option<String>,
    srtp: Option<bool>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    /// What the three files hold.
    #[serde(skip)]
    pub tls: TlsConfig,
}

fn default_listen() -> SocketAddr {
    ([127, 0, 0, 1], 5060).into()
}

impl SipConfig {
    /// The user in our `From` and `Contact`.
    pub fn caller_id(&self) -> &str {
        let user = self.caller_id.as_deref().or(self.username.as_deref());
        user.unwrap_or("media-proxy")
    }

    /// Someone who encrypts the signalling does not expect the audio to go in the clear.
    pub fn srtp(&self) -> bool {
        self.srtp.unwrap_or(self.transport == SipTransport::Tls)
    }

    pub fn credential(&self) -> Option<Credential> {
        Some(Credential {
            username: self.username.as_deref()?.to_owned(),
            password: self.password.clone()?,
            realm: None,
            auth_username: None,
        })
    }

    /// Checks the keys against each other, and reads the secrets that they point to.
    pub(super) fn prepare(&mut self, folder: &Path) -> anyhow::Result<()> {
        ensure!(
            self.public_ip.is_some() || !self.listen.ip().is_unspecified(),
            "`sip.listen` names no one address; set `sip.public_ip` to the address at which the trunk reaches this machine"
        );
        if let Host::IpAddr(trunk) = self.trunk.0.host {
            ensure!(
                trunk.is_loopback() || !self.listen.ip().is_loopback(),
                "`sip.listen` is a loopback address, which cannot reach the trunk at {trunk}; use this machine's network address"
            );
        }
        match (&self.username, &self.password) {
            (None, Some(_)) => bail!("`sip.password` is set without `sip.username`; add it"),
            (Some(_), None) => {
                self.password = Some(std::env::var(PASSWORD_VARIABLE).map_err(|_| {
                    anyhow!(
                        "`sip.username` has no password; set `sip.password` or {PASSWORD_VARIABLE}"
                    )
                })?);
            }
            _ => {}
        }
        if self.transport == SipTransport::Tls {
            self.tls = self.read_tls_files(folder)?;
        } else {
            ensure!(
                self.ca_file.is_none() && self.cert_file.is_none() && self.key_file.is_none(),
                "`sip.transport` is \"{}\", which would ignore the certificate files; set it to \"tls\"",
                self.transport
            );
        }
        Ok(())
    }

    fn read_tls_files(&self, folder: &Path) -> anyhow::Result<TlsConfig> {
        let read = |key: &str, file: &Option<PathBuf>| {
            let read = |path: PathBuf| {
                std::fs::read(&path)
                    .with_context(|| format!("`sip.{key}`: cannot read {}", path.display()))
            };
            file.as_ref()
                .map(|file| read(folder.join(file)))
                .transpose()
        };
        let (cert, key) = (
            read("cert_file", &self.cert_file)?,
            read("key_file", &self.key_file)?,
        );
        match (&cert, &key) {
            (None, None) => {}
            (Some(cert), Some(key)) => {
                crate::tls::install_crypto_provider();
                let provider = rustls::crypto::CryptoProvider::get_default()
                    .expect("just installed")
                    .clone();
                ReloadableCertResolver::new(cert, key, provider).map_err(|error| {
                    anyhow!("`sip.cert_file` and `sip.key_file`: {error}; give a PEM certificate and its PKCS#8 key (`openssl pkey` converts one)")
                })?;
            }
            _ => bail!("`sip.cert_file` and `sip.key_file` go together; set both or neither"),
        }
        let roots = match read("ca_file", &self.ca_file)? {
            Some(pem) => CertificateDer::pem_slice_iter(&pem).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        };
        let roots = usable_roots_as_pem(roots);
        ensure!(
            !roots.is_empty(),
            "`sip.ca_file`: found no certificate to trust; name a PEM file that holds the trunk's authority"
        );
        Ok(TlsConfig {
            client_cert: cert.clone(),
            client_key: key.clone(),
            cert,
            key,
            ca_certs: Some(roots.into_bytes()),
            sni_hostname: None,
        })
    }
}

/// The SIP stack takes roots only as PEM, and gives up on all of them if one is unusable.
fn usable_roots_as_pem(roots: Vec<CertificateDer<'_>>) -> String {
    roots
        .into_iter()
        .filter(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok())
        .map(|root| BASE64_STANDARD.encode(root))
        .map(|text| format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n"))
        .collect()
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SipTransport {
    #[default]
    Udp,
    Tcp,
    Tls,
}

impl fmt::Display for SipTransport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Udp => "udp",
            Self::Tcp => "tcp",
            Self::Tls => "tls",
        })
    }
}

/// A host name or IP address, with or without a port.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct TrunkAddress(pub HostWithPort);

impl TryFrom<String> for TrunkAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_host = |host: &Host| url::Host::parse(&host.to_string()).is_ok();
        match HostWithPort::try_from(text) {
            Ok(address) if is_host(&address.host) => Ok(Self(address)),
            _ => Err(
                "write only a host and a port, like \"127.0.0.1:5070\" or \"sip.example.com:5060\"",
            ),
        }
    }
}

/// One IP address, or a CIDR range.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| "write an IP address or a range, like \"192.0.2.0/24\"")
    }
}
