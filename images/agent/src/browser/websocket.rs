//! `agent websocket`: gives a browser that listens on a WebSocket the same pipe of messages that the others have.
//!
//! Both ends are ours and on loopback, so this is only as much of the protocol as they use. A library would be carried
//! in the memory of every terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, ensure};
use rigs_protocol::browser::END;

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const TEXT: u8 = 1;
const CLOSE: u8 = 8;

pub fn bridge(port: u16, path: &str, mut out: File) -> Result<()> {
    let mut socket = loop {
        match connect(port, path) {
            Ok(socket) => break socket,
            Err(_) => std::thread::sleep(Duration::from_millis(200)),
        }
    };
    let mut writer = socket.get_ref().try_clone()?;
    std::thread::spawn(move || {
        io::stdin().lock().split(END).try_for_each(|message| writer.write_all(&frame(&message?)))
    });
    let mut message = Vec::new();
    loop {
        let [kind, length] = read(&mut socket)?;
        let length = match length {
            126 => u16::from_be_bytes(read(&mut socket)?).into(),
            127 => u64::from_be_bytes(read(&mut socket)?),
            short => short.into(),
        };
        ensure!(kind & 0xf < CLOSE, "the browser closed its automation session");
        socket.by_ref().take(length).read_to_end(&mut message)?;
        if kind & FINAL != 0 {
            message.push(END);
            out.write_all(&std::mem::take(&mut message))?;
        }
    }
}

fn read<const N: usize>(socket: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    socket.read_exact(&mut bytes).map(|()| bytes)
}

fn connect(port: u16, path: &str) -> Result<BufReader<TcpStream>> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true)?;
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13";
    let key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
    socket
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{upgrade}\r\n{key}\r\n\r\n").as_bytes())?;
    let (mut socket, mut head) = (BufReader::with_capacity(64 << 10, socket), String::new());
    while socket.read_line(&mut head)? > 2 {}
    ensure!(head.starts_with("HTTP/1.1 101"), "the browser is not ready");
    Ok(socket)
}

/// A mask guards proxies, of which there are none. Firefox takes any but zero.
fn frame(message: &[u8]) -> Vec<u8> {
    let length = match message.len() {
        short @ ..126 => vec![MASKED | short as u8],
        medium @ ..=0xffff => [&[MASKED | 126][..], &(medium as u16).to_be_bytes()].concat(),
        long => [&[MASKED | 127][..], &(long as u64).to_be_bytes()].concat(),
    };
    [FINAL | TEXT].into_iter().chain(length).chain([0xff; 4]).chain(message.iter().map(|byte| !byte)).collect()
}
