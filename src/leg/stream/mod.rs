//! The RTP stream in each direction. Browsers and phones differ only in how it is set up and addressed.

mod protection;
mod receiver;
mod reception;
mod reports;
mod rhythm;
mod sender;

pub use protection::{MasterKey, Protection, crypto_provider};
pub use receiver::{Receiver, RtpPacket};
pub use reports::{Reports, cname, is_rtcp};
pub use rhythm::Rhythm;
pub use sender::Sender;
