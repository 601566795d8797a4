//! Signals that end the process wait until its temporary files are gone.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::signal::*;
use signal_hook::{flag, low_level};

#[cfg(unix)]
const FATAL: [c_int; 5] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ];
#[cfg(not(unix))]
const FATAL: [c_int; 2] = [SIGINT, SIGTERM];

struct State {
    /// Whether a signal ends the process at once.
    is_immediate: Arc<AtomicBool>,
    /// The signal that is waiting, or zero.
    waiting: Arc<AtomicUsize>,
}

static STATE: LazyLock<State> = LazyLock::new(|| {
    let state = State { is_immediate: Arc::new(AtomicBool::new(true)), waiting: Arc::default() };
    for signal in fatal_signals() {
        // A signal that cannot be handled keeps its default effect.
        let _ = flag::register_conditional_default(signal, state.is_immediate.clone());
        let _ = flag::register_usize(signal, state.waiting.clone(), signal as usize);
    }
    state
});

/// The signals that would end the process. One that it was told to ignore, as by `nohup`, must not get a
/// handler, because its children would then no longer ignore it.
pub fn fatal_signals() -> impl Iterator<Item = c_int> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    FATAL.into_iter().filter(move |signal| ignored >> (signal - 1) & 1 == 0)
}

/// While this lives, a fatal signal is only noted. Dropping it lets the signal take effect, so make it before
/// the temporary files that it protects.
pub struct Deferral {
    is_outermost: bool,
}

pub fn defer() -> Deferral {
    Deferral { is_outermost: STATE.is_immediate.swap(false, SeqCst) }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        if self.is_outermost {
            STATE.is_immediate.store(true, SeqCst);
            if let signal @ 1.. = STATE.waiting.load(SeqCst) {
                let _ = low_level::emulate_default_handler(signal as c_int);
            }
        }
    }
}

/// Fails if a signal is waiting, so that the work unwinds to its [`Deferral`].
pub fn check() -> io::Result<()> {
    if STATE.waiting.load(SeqCst) == 0 { Ok(()) } else { Err(io::Error::other("interrupted")) }
}
