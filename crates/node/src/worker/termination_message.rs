//! What a container had to say about its end.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use coracle_api::Object;
use coracle_api::core::Pod;
use coracle_runtime::ContainerStatus;

use super::PodContext;
use crate::context::blocking;
use crate::lifecycle::container_spec;

const MOST_BYTES: u64 = 4096;
/// Shared out among the containers of a pod.
const MOST_POD_BYTES: u64 = 12 * 1024;
const MOST_LOG_BYTES: usize = 2048;
const MOST_LOG_LINES: usize = 80;

/// Empty if it said nothing.
pub async fn read(context: &PodContext, pod: &Object, container: &ContainerStatus) -> String {
    let Ok(pod) = pod.decode::<Pod>() else { return String::new() };
    let has_failed = container.exit.as_ref().is_some_and(|exit| exit.code != 0);
    let spec = container_spec(&pod, &container.name);
    let uses_log = has_failed && spec.is_some_and(|spec| spec.termination_message_policy == "FallbackToLogsOnError");
    let containers = (pod.spec.containers.len() + pod.spec.init_containers.len()).max(1) as u64;
    let most = MOST_BYTES.min(MOST_POD_BYTES / containers);
    let file = context.storage.termination_log(container);
    let log = container.log_path.clone();
    blocking(move || match file.and_then(|file| tail(&file, most).ok()).unwrap_or_default() {
        written if written.is_empty() && uses_log => last_output(&tail(&log, 1 << 16).unwrap_or_default()),
        written => written,
    })
    .await
}

fn tail(path: &Path, most: u64) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The end of what the records `TIME STREAM F|P TEXT` hold.
fn last_output(records: &str) -> String {
    let text = |record: &str| match *record.splitn(4, ' ').collect::<Vec<_>>() {
        [_, "stdout" | "stderr", tag, text] => Some(format!("{text}{}", if tag == "P" { "" } else { "\n" })),
        _ => None,
    };
    let lines: Vec<_> = records.split('\n').filter_map(text).collect();
    let output = lines[lines.len().saturating_sub(MOST_LOG_LINES)..].concat();
    output[output.ceil_char_boundary(output.len().saturating_sub(MOST_LOG_BYTES))..].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_read_without_its_framing_and_within_limits() {
        assert_eq!(last_output("cut off\nT stdout P a \nT stdout F b\nT stderr F \n"), "a b\n\n");
        assert_eq!(last_output(&"T stdout F x\n".repeat(500)), "x\n".repeat(80));
        assert_eq!(last_output(&format!("T stdout F {}\n", "é".repeat(5000))).len(), 2047);
    }
}
