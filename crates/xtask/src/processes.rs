//! What `/proc` says about the processes of this machine. One that has ended meanwhile counts for nothing.

use std::{fs, time::Duration};

use anyhow::Result;

/// The unit of the times in `/proc`.
pub const TICK: Duration = Duration::from_millis(10);

pub fn all() -> Result<Vec<u32>> {
    Ok(fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// The children of a process, their children, and so on.
pub fn descendants(of: u32) -> Result<Vec<u32>> {
    let parents = Vec::from_iter(all()?.into_iter().filter_map(|id| Some((id, *status_numbers(id).first()?))));
    let (mut found, mut next) = (vec![of], 0);
    while let Some(&wanted) = found.get(next) {
        found.extend(parents.iter().filter(|(_, parent)| *parent == i64::from(wanted)).map(|(id, _)| id));
        next += 1;
    }
    Ok(found.split_off(1))
}

pub fn arguments(id: u32) -> Vec<String> {
    read(id, "cmdline").split_terminator('\0').map(Into::into).collect()
}

/// With that of the children which they have waited for.
pub fn cpu_time(ids: &[u32]) -> Duration {
    TICK * ids.iter().flat_map(|&id| status_numbers(id).into_iter().skip(10).take(4)).sum::<i64>() as u32
}

/// Their proportional set size, in which a shared page counts once.
pub fn memory_mib(ids: &[u32]) -> f64 {
    let kib = |id| read(id, "smaps_rollup").split_once("Pss:")?.1.split_whitespace().next()?.parse::<f64>().ok();
    ids.iter().copied().filter_map(kib).sum::<f64>() / 1024.0
}

/// The fields of `stat`, from the parent's id on.
fn status_numbers(id: u32) -> Vec<i64> {
    let stat = read(id, "stat");
    let after_name = stat.rsplit_once(')').map_or("", |(_, rest)| rest);
    after_name.split_whitespace().skip(1).map_while(|number| number.parse().ok()).collect()
}

fn read(id: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::process::{self, Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_and_measured() {
        let mut child = Command::new("cat").arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // Its echo shows that it runs.
        std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"x").unwrap();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        assert!(descendants(process::id()).unwrap().contains(&child.id()));
        assert_eq!(arguments(child.id()), ["cat", "-"]);
        assert!(memory_mib(&[child.id()]) > 0.0);
        child.wait().unwrap();
        assert_eq!((memory_mib(&[child.id()]), cpu_time(&[child.id()])), (0.0, Duration::ZERO));
    }
}
