//! Stop signals, as images and pods name them.

use anyhow::{Context, Result};

macro_rules! signals {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

const NAMED: &[(&str, i32)] = signals!(
    SIGABRT SIGALRM SIGBUS SIGCHLD SIGCONT SIGFPE SIGHUP SIGILL SIGINT SIGIO SIGIOT SIGKILL SIGPIPE SIGPOLL SIGPROF
    SIGPWR SIGQUIT SIGSEGV SIGSTOP SIGSYS SIGTERM SIGTRAP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGUSR1 SIGUSR2 SIGVTALRM
    SIGWINCH SIGXCPU SIGXFSZ
);

/// Programs in containers count from here, whichever C library this one was built with.
const FIRST_REAL_TIME: i32 = 34;

pub fn parse(text: &str) -> Result<i32> {
    number(&text.to_ascii_uppercase())
        .filter(|signal| (1..=libc::SIGRTMAX()).contains(signal))
        .with_context(|| format!("the stop signal {text:?} is unknown"))
}

fn number(text: &str) -> Option<i32> {
    let name = text.strip_prefix("SIG").unwrap_or(text);
    for (prefix, base) in [("RTMIN", FIRST_REAL_TIME), ("RTMAX", libc::SIGRTMAX())] {
        if let Some(offset) = name.strip_prefix(prefix) {
            return base.checked_add(if offset.is_empty() { 0 } else { offset.parse().ok()? });
        }
    }
    match NAMED.iter().find(|(known, _)| known.strip_prefix("SIG") == Some(name)) {
        Some((_, signal)) => Some(*signal),
        None if text.is_empty() => Some(libc::SIGTERM),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_go_by_name_or_number() {
        for (text, signal) in [("", 15), ("SIGQUIT", 3), ("int", 2), ("9", 9), ("SIGRTMIN+3", 37), ("RTMIN", 34)] {
            assert_eq!(parse(text).unwrap(), signal, "{text}");
        }
        for text in ["SIG", "SIGNONE", "0", "-1", "999", "SIGRTMIN+2147483647", "SIGRTMAX+1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
