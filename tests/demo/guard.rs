//! Only the console's own page can use the console.

use std::time::Instant;

use media_proxy::probe::webrtc::Peer;
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::start_console;

async fn send(method: Method, url: &str, headers: &[(&str, &str)], body: &Value) -> Response {
    media_proxy::tls::install_crypto_provider();
    let client = Client::builder().no_proxy().build().unwrap();
    let mut request = client.request(method, url).json(body);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    request.send().await.unwrap()
}

#[tokio::test]
async fn other_sites_can_neither_drive_nor_read_the_console() {
    let (_demo, url) = start_console().await;
    let own_origin = url.trim_end_matches('/');
    let port = own_origin.rsplit(':').next().unwrap();
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let peer = Peer::new(Instant::now(), socket.local_addr().unwrap()).unwrap();
    let offer = json!({"sdp": peer.offer()});
    let (call, state) = (format!("{url}call"), format!("{url}state"));

    // After DNS rebinding a site is its own origin, and only its name gives it away.
    let rebound_host = format!("127.0.0.1.example.test:{port}");
    let rebound_origin = format!("http://{rebound_host}");
    let strangers: [&[(&str, &str)]; 6] = [
        &[("origin", "https://example.test")],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1")],
        &[("origin", &format!("{own_origin}.example.test"))],
        &[("host", &rebound_host)],
        &[("host", &rebound_host), ("origin", &rebound_origin)],
    ];
    for headers in strangers {
        for (method, target) in [
            (Method::POST, &call),
            (Method::OPTIONS, &call),
            (Method::GET, &state),
        ] {
            let reply = send(method, target, headers, &offer).await;
            assert_eq!(
                reply.status(),
                StatusCode::FORBIDDEN,
                "{target} {headers:?}"
            );
        }
    }
    assert_eq!(
        send(Method::POST, &call, &[], &offer).await.status(),
        StatusCode::FORBIDDEN
    );
    let untouched: Value = send(Method::GET, &state, &[], &offer)
        .await
        .json()
        .await
        .unwrap();
    assert_eq!(untouched, json!({"call": null, "events": []}));

    let accepted = send(Method::POST, &call, &[("origin", own_origin)], &offer).await;
    assert_eq!(accepted.status(), StatusCode::OK);
}

#[tokio::test]
async fn the_page_cannot_be_framed_and_is_no_way_into_the_api() {
    let (_demo, url) = start_console().await;
    let page = send(Method::GET, &url, &[], &Value::Null).await;
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("default-src 'self'") && policy.contains("frame-ancestors 'none'"));

    let sessions = send(Method::GET, &format!("{url}v1/sessions"), &[], &Value::Null).await;
    assert_eq!(sessions.status(), StatusCode::NOT_FOUND);
}
