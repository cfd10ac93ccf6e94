//! The stream to a guest's browser.
//!
//! The agent holds the one connection that the browser ever sees, so its automation session outlives the host's. The
//! agent speaks first, with the memo. After that, messages pass unread in both directions.

use std::net::Ipv4Addr;

/// Ends each message.
pub const END: u8 = 0;
/// Starts a message that the agent keeps, for the next host: what the last one knew of the browser.
pub const MEMO: u8 = b'M';
/// A message that makes the agent end the browser, and with it the machine.
pub const GIVE_UP: u8 = b'X';

/// Holds [`START`] and whatever that needs.
pub const FOLDER: &str = "/etc/rigs/browser";
/// A shell script that becomes the browser. Its standard input and output carry the messages.
pub const START: &str = "start.sh";
/// The folder for the browser's sockets. [`START`] makes it.
pub const RUNTIME_FOLDER: &str = "/dev/shm/browser";
/// The agent serves this file on port 80.
pub const START_PAGE: &str = "start.html";

/// The browser's own ports. The Fetch standard bars pages from both, so no page can reach its own automation.
pub const AUTOMATION_PORTS: [u16; 2] = [6665, 6666];
/// Where a connection to any other port of 127.0.0.1 arrives at the gate.
pub const LOCALHOST: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 3);
