//! `wss://` agents, behind a TLS front whose certificate the test makes.

use std::net::Ipv4Addr;
use std::sync::Arc;

use media_proxy::probe::{ScriptedAgent, Task, Voice};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::call::{AGENT_HZ, CALLER_HZ, dial_in, hears};
use crate::support::Server;

struct Front {
    url: String,
    certificate_pem: String,
    _task: Task,
}

async fn front(agent: &ScriptedAgent, certified_name: &str) -> Front {
    media_proxy::tls::install_crypto_provider();
    let identity = rcgen::generate_simple_self_signed([certified_name.to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let config =
        ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(
        config
            .with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap(),
    ));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let url = format!("wss://{}/?key=s3cret", listener.local_addr().unwrap());
    let agent_port = url::Url::parse(&agent.url()).unwrap().port().unwrap();
    let task = Task::spawn(async move {
        if let Ok(mut outer) = acceptor.accept(listener.accept().await.unwrap().0).await {
            let mut inner = TcpStream::connect((Ipv4Addr::LOCALHOST, agent_port))
                .await
                .unwrap();
            let _ends_with_the_test = tokio::io::copy_bidirectional(&mut outer, &mut inner).await;
        }
    });
    Front {
        url,
        certificate_pem: identity.cert.pem(),
        _task: task,
    }
}

#[tokio::test]
async fn only_a_trusted_certificate_for_the_right_host_is_accepted_and_no_secret_is_shown() {
    let agent = ScriptedAgent::start(Voice::Tone(AGENT_HZ)).await.unwrap();
    let trusted = front(&agent, "127.0.0.1").await;
    let misnamed = front(&agent, "other.invalid").await;
    let stranger = front(&agent, "127.0.0.1").await;
    let authorities = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &authorities,
        [&*trusted.certificate_pem, &misnamed.certificate_pem].concat(),
    )
    .unwrap();
    let environment = [
        ("SSL_CERT_FILE", authorities.path().to_str().unwrap()),
        ("RUST_LOG", "trace"),
    ];
    let server = Server::start_with(&[], &environment).await;
    let fields = |front: &Front| json!({"agent": {"url": front.url, "headers": {"Authorization": "Bearer s3cret"}}});

    let mut shown = String::new();
    for (front, cause) in [
        (&misnamed, "not valid for name"),
        (&stranger, "invalid peer certificate"),
    ] {
        let refusal = server
            .api
            .post("/v1/rtp/sessions", fields(front))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            refusal.contains("502 agent_unreachable") && refusal.contains(cause),
            "{refusal}"
        );
        shown += &refusal;
    }
    let (phone, id) = dial_in(&server, Voice::Tone(CALLER_HZ), fields(&trusted)).await;
    hears(&phone.headset, AGENT_HZ).await;
    hears(&agent.headset, CALLER_HZ).await;
    shown += &format!(
        "{} {:?} {}",
        server.status(&id).await,
        server.events.all(),
        server.process.stderr()
    );
    assert!(!shown.contains("s3cret"));
}
