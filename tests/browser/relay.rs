//! A stretch of network between one browser and the server, which can lose packets.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use media_proxy::probe::Task;
use tokio::net::UdpSocket;

pub struct Relay {
    pub address: SocketAddr,
    loss_percent: Arc<AtomicU32>,
    _task: Task,
}

impl Relay {
    pub async fn start(address: SocketAddr, server: SocketAddr) -> Self {
        let outer = UdpSocket::bind(address).await.unwrap();
        let inner = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        inner.connect(server).await.unwrap();
        let loss_percent = Arc::new(AtomicU32::new(0));
        Self {
            address: outer.local_addr().unwrap(),
            _task: Task::spawn(forward(outer, inner, loss_percent.clone())),
            loss_percent,
        }
    }

    /// Loses this share of the packets toward the browser, evenly spread.
    pub fn lose(&self, percent: u32) {
        self.loss_percent.store(percent, Relaxed);
    }
}

async fn forward(outer: UdpSocket, inner: UdpSocket, loss_percent: Arc<AtomicU32>) {
    let (mut up, mut down) = ([0; 2048], [0; 2048]);
    let mut browser = None;
    let mut loss_owed = 0;
    loop {
        tokio::select! {
            Ok((length, from)) = outer.recv_from(&mut up) => {
                // A browser tries from each of its interfaces. The first one gets through.
                if from == *browser.get_or_insert(from) {
                    let _ = inner.send(&up[..length]).await;
                }
            }
            Ok(length) = inner.recv(&mut down) => {
                loss_owed += loss_percent.load(Relaxed);
                if loss_owed >= 100 {
                    loss_owed -= 100;
                } else if let Some(browser) = browser {
                    let _ = outer.send_to(&down[..length], browser).await;
                }
            }
        }
    }
}
