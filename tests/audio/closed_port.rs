//! A real server, since only a real socket gets ICMP errors.

use serde_json::json;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::support::{DEADLINE, Server, wait_until};

#[tokio::test]
async fn audio_resumes_when_the_peer_reopens_its_port() {
    let server = Server::start().await;
    let (phone, elsewhere) = (bind().await, bind().await);
    // A socket that is connected elsewhere refuses datagrams as a closed port does, but keeps the port ours.
    phone
        .connect(elsewhere.local_addr().unwrap())
        .await
        .unwrap();
    let request = json!({"codec": "pcmu", "remote": phone.local_addr().unwrap()});
    let created = server.post("/v1/rtp/sessions", request).await;
    let id = created["session_id"].as_str().unwrap();
    wait_until("half a second of refused packets", async || {
        server.status(id).await["outbound"]["packets"]
            .as_u64()
            .unwrap()
            >= 25
    })
    .await;

    phone
        .connect(created["local"].as_str().unwrap())
        .await
        .unwrap();
    for _ in 0..10 {
        let length = timeout(DEADLINE, phone.recv(&mut [0; 1500])).await;
        assert_eq!(length.unwrap().unwrap(), 12 + 160);
    }
}

async fn bind() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").await.unwrap()
}
