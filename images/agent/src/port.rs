//! A virtio-serial port as an async stream.
//!
//! While no host is connected a port reads as ended and polls as hung up, yet it works again later. tokio takes a
//! hang-up as final, so each port is watched through an epoll instance of its own, which never hangs up.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use rigs_protocol::Port as Number;
use rustix::event::{Timespec, epoll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::time::{Sleep, sleep};

/// The kernel hears of connections apart from their data. After a restore, "the host left" and "the host is back" can
/// both arrive in the middle of the new session, so the host has left only if it stays away.
const TIME_TO_RETURN: Duration = Duration::from_secs(3);

pub struct Port {
    device: OwnedFd,
    readable: Changes,
    writable: Changes,
    /// Whether the host's leaving ends the stream, or is waited out.
    pub ends_with_host: bool,
    absence: Option<Pin<Box<Sleep>>>,
}

impl Port {
    pub fn open(number: Number) -> io::Result<Self> {
        let device = open_device(number)?;
        let readable = Changes::of(&device, epoll::EventFlags::IN)?;
        let writable = Changes::of(&device, epoll::EventFlags::OUT)?;
        Ok(Self { device, readable, writable, ends_with_host: false, absence: None })
    }
}

/// The host announces its ports a moment after the driver loads.
fn open_device(number: Number) -> io::Result<OwnedFd> {
    let suffix = format!("p{}", number as u8);
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(60) {
        let mut names =
            fs::read_dir("/sys/class/virtio-ports")?.flatten().flat_map(|port| port.file_name().into_string());
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        if let Some(name) = names.find(|name| name.ends_with(&suffix))
            && let Ok(device) = rustix::fs::open(format!("/dev/{name}"), flags, Mode::empty())
        {
            return Ok(device);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(io::Error::other(format!("the {number:?} port did not appear")))
}

struct Changes(AsyncFd<OwnedFd>);

impl Changes {
    fn of(device: &OwnedFd, events: epoll::EventFlags) -> io::Result<Self> {
        let watcher = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&watcher, device, epoll::EventData::new_u64(0), events | epoll::EventFlags::ET)?;
        Ok(Self(crate::descriptor::register(watcher, Interest::READABLE)?))
    }

    fn poll_next(&self, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.0.poll_read_ready(context))?.clear_ready();
        let mut events = [std::mem::MaybeUninit::uninit()];
        epoll::wait(self.0.get_ref(), &mut events, Some(&Timespec::default()))?;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Port {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            let read = rustix::io::read(&self.device, buffer.initialize_unfilled());
            let absence = self.absence.take();
            match read {
                Ok(0) if self.ends_with_host => {
                    let absence = self.absence.insert(absence.unwrap_or_else(|| Box::pin(sleep(TIME_TO_RETURN))));
                    if absence.as_mut().poll(context).is_ready() {
                        return Poll::Ready(Ok(()));
                    }
                }
                Ok(0) | Err(Errno::AGAIN) => {}
                read => return Poll::Ready(Ok(read.map(|length| buffer.advance(length))?)),
            }
            ready!(self.readable.poll_next(context))?;
        }
    }
}

impl AsyncWrite for Port {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            match rustix::io::write(&self.device, bytes) {
                Err(Errno::AGAIN) => ready!(self.writable.poll_next(context))?,
                written => return Poll::Ready(Ok(written?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
