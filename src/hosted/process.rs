//! One Python process, and the socket to it. `python/macm/hosts/serving.py` is the other end.
//!
//! A frame is a byte for its kind, its length as four bytes, and its body. Nothing else ever has the
//! socket, so whatever an environment prints goes to standard error. A second socket is the lifeline, whose
//! closing ends the process, and on which it writes its traceback if it hangs or dies.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Child, Command},
    time::Duration,
};

use macm_envs::{Error, Result};

/// A module's name and its source. A package has none.
pub(super) type Module = (&'static str, &'static str);

/// The modules of a host, in an order in which they can be run. The last one serves.
macro_rules! modules {
    ($($name:literal),+) => {
        &[
            ("_macm", ""),
            ("_macm.spaces", include_str!("../../python/macm/spaces.py")),
            ("_macm.hosts", ""),
            $((concat!("_macm.hosts.", $name), include_str!(concat!("../../python/macm/hosts/", $name, ".py")))),+
        ]
    };
}
pub(super) use modules;

const BOOT: &str = include_str!("../../python/macm/hosts/boot.py");
/// Unless the user has set them: hosts already fill the cores, and sets must keep their order in all.
const ENVIRONMENT: [(&str, &str); 4] = [
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
    ("PYTHONHASHSEED", "0"),
    ("PYGAME_HIDE_SUPPORT_PROMPT", "1"),
];
const LAST_WORDS: (Duration, u64) = (Duration::from_secs(2), 1 << 16);

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Request {
    /// With JSON, as is its reply.
    Describe = b'D',
    /// With JSON. It makes fresh replicas.
    Open = b'O',
    /// With a count, so many replicas, and a seed for each. The reply has a row for each.
    Reset = b'R',
    /// The same with a joint action for each.
    Step = b'S',
}

pub(super) enum Fault {
    /// Another try would end alike.
    Refusal(Error),
    /// An exception, a hang or a death, with its traceback.
    Crash(String),
}

pub(super) struct Host {
    stream: UnixStream,
    lifeline: UnixStream,
    /// None once it has been waited for.
    child: Option<Child>,
    /// How the sending of a request that is still unanswered went.
    pending: Option<io::Result<()>>,
    timeout: Duration,
}

impl Host {
    pub(super) fn start(python: &Path, modules: &[Module]) -> Result<Self> {
        let start = || {
            let ((stream, input), (lifeline, output)) = (UnixStream::pair()?, UnixStream::pair()?);
            let unset = ENVIRONMENT.into_iter().filter(|own| std::env::var_os(own.0).is_none());
            // In a group of its own, Ctrl-C does not reach it before the run has been saved.
            let child = Command::new(python)
                .args(["-c", BOOT])
                .envs(unset)
                .env_remove("MACM_SECRET")
                .stdin(OwnedFd::from(input))
                .stdout(OwnedFd::from(output))
                .process_group(0)
                .spawn()?;
            // If it has died, the first request will tell why.
            let modules = serde_json::json!(modules);
            let _ = (&stream).write_all(format!("{modules}\n").as_bytes());
            io::Result::Ok(Self {
                stream,
                lifeline,
                child: Some(child),
                pending: None,
                timeout: Duration::ZERO,
            })
        };
        start().map_err(|cause| {
            Error::setting("python", format!("cannot start {}: {cause}", python.display()))
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.child.is_some() && self.pending.is_none()
    }

    /// Returns at once, so that several hosts can work together. The reply is due within `timeout`.
    pub(super) fn send(&mut self, request: Request, body: &[u8], timeout: Duration) {
        let mut send = || {
            if std::mem::replace(&mut self.timeout, timeout) != timeout {
                self.stream.set_read_timeout(Some(timeout))?;
                self.stream.set_write_timeout(Some(timeout))?;
            }
            let length = u32::try_from(body.len()).map_err(io::Error::other)?;
            self.stream.write_all(&[&[request as u8], &length.to_le_bytes()[..], body].concat())
        };
        self.pending = Some(send());
    }

    fn read(&mut self) -> io::Result<(u8, Vec<u8>)> {
        self.pending.take().unwrap_or(Ok(()))?;
        let mut header = [0; 5];
        self.stream.read_exact(&mut header)?;
        let [status, length @ ..] = header;
        let mut body = vec![0; u32::from_le_bytes(length) as usize];
        self.stream.read_exact(&mut body).map(|()| (status, body))
    }

    /// After a fault the process has ended.
    pub(super) fn receive(&mut self) -> std::result::Result<Vec<u8>, Fault> {
        let fault = match self.read() {
            Ok((0, body)) => return Ok(body),
            Ok((_, body)) => match serde_json::from_slice::<(String, String)>(&body) {
                Ok((key, cause)) => Fault::Refusal(Error::setting(key, cause)),
                Err(_) => Fault::Crash(format!(
                    "the environment raised an exception\n{}",
                    String::from_utf8_lossy(&body)
                )),
            },
            Err(cause) => Fault::Crash(self.autopsy(&cause)),
        };
        self.end();
        Err(fault)
    }

    fn autopsy(&mut self, cause: &io::Error) -> String {
        let is_hung = matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
        let mut words = Vec::new();
        let _ = self.lifeline.write_all(&b"?"[..usize::from(is_hung)]);
        let _ = self.lifeline.set_read_timeout(Some(LAST_WORDS.0));
        let _ = (&self.lifeline).take(LAST_WORDS.1).read_to_end(&mut words);
        let status = self.child.take().and_then(|mut child| child.kill().and(child.wait()).ok());
        let what = match status {
            Some(status) if !is_hung => format!("Python ended ({status})"),
            _ => format!(
                "the environment did not answer within {} s (env.timeout)",
                self.timeout.as_secs_f64()
            ),
        };
        let words = String::from_utf8_lossy(&words);
        let is_users = |line: &&str| {
            !["\"<_macm", "\"<string>", "Extension modules"].iter().any(|own| line.contains(own))
        };
        let lines = words.lines().filter(|line| !line.is_empty()).filter(is_users);
        [what.as_str()].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    }

    /// It closes its environments and exits, or is killed by its guardian.
    fn end(&mut self) {
        let _ = [&self.stream, &self.lifeline].map(|socket| socket.shutdown(Shutdown::Both));
        if let Some(mut child) = self.child.take() {
            std::thread::spawn(move || child.wait());
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.end();
    }
}
