//! `kubectl logs`: a container's log file as the text that it printed.

mod changes;
mod files;
mod options;
mod records;

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, stream};
use jiff::Timestamp;

pub use self::changes::Changes;
use self::changes::Subscription;
use self::files::LogFiles;
use self::options::Options;
use self::records::Printer;
use super::query::Query;
use super::reply::{self, Failure, Reply};
use super::target::Target;

pub async fn serve(target: &Target, container: &str, query: &Query, changes: &Changes) -> Result<Reply, Failure> {
    let options = Options::parse(query, Timestamp::now())?;
    let (sandbox, run) = target.logged_run(container, options.previous)?;
    let unreadable = |error| Failure::internal(format!("cannot read the log {}: {error}", run.log_path.display()));
    let follow = match target.runtime.watch(sandbox) {
        Ok(mut status) if options.follow && run.exit.is_none() => {
            let id = run.id.clone();
            let ended = async move {
                // The sandbox may be removed instead, which is as good.
                let _ = status.wait_for(|status| status.container(&id).is_none_or(|run| run.exit.is_some())).await;
            };
            let changes = changes.subscribe(&run.log_path).await.map_err(unreadable)?;
            Some(Follow { changes, ended: ended.boxed() })
        }
        _ => None,
    };
    Ok(reply::streamed_text(read(run.log_path.clone(), &options, follow).await.map_err(unreadable)?))
}

/// What wakes a reader who has come to the end of a running container's log.
struct Follow {
    changes: Subscription,
    ended: BoxFuture<'static, ()>,
}

struct Reading {
    files: LogFiles,
    printer: Printer,
    follow: Option<Follow>,
}

async fn read(
    path: PathBuf,
    options: &Options,
    follow: Option<Follow>,
) -> io::Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
    let mut files = LogFiles::open(path).await?;
    if follow.is_none() {
        // Otherwise a container that prints faster than the client reads would make the answer endless.
        files.stop_at_present_end().await?;
    }
    if let Some(lines) = options.tail_lines {
        files.skip_to_last(lines).await?;
    }
    Ok(stream::try_unfold(Reading { files, printer: Printer::new(options), follow }, async |mut reading| {
        Ok(reading.next().await?.map(|text| (text, reading)))
    }))
}

impl Reading {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        while !self.printer.is_full() {
            let records = self.files.read().await?;
            if !records.is_empty() {
                let text = self.printer.print(records);
                if !text.is_empty() {
                    return Ok(Some(text.into()));
                }
                continue;
            }
            let Some(follow) = &mut self.follow else { break };
            tokio::select! {
                () = follow.changes.next() => {}
                // All its output is in the files by then, so one more pass gets the rest.
                () = &mut follow.ended => self.follow = None,
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;
    use std::path::Path;
    use std::pin::pin;

    use futures_util::TryStreamExt;
    use tokio::sync::oneshot;

    use super::*;

    const NOW: &str = "2030-01-01T00:00:10Z";
    const LOG: &str = "2030-01-01T00:00:01.5Z stdout F one\n\
        2030-01-01T00:00:02Z stderr P tw\n\
        2030-01-01T00:00:03Z stderr F o  x\n\
        damaged\n\
        2030-01-01T01:00:04+01:00 stdout F \n\
        2030-01-01T00:00:05Z stdout F last\n\
        2030-01-01T00:00:06Z stdout F still being writ";

    fn options(query: &str) -> Options {
        Options::parse(&Query::parse(query), NOW.parse().unwrap()).unwrap()
    }

    async fn text(chunks: impl Stream<Item = io::Result<Bytes>>) -> String {
        String::from_utf8(chunks.try_collect::<Vec<_>>().await.unwrap().concat()).unwrap()
    }

    async fn printed(log: &str, query: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, log).unwrap();
        text(read(file.path().into(), &options(query), None).await.unwrap()).await
    }

    fn append(path: &Path, line: &str) {
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        writeln!(file, "{NOW} stdout F {line}").unwrap();
    }

    /// Both keep two old files.
    fn rotate_by_time(path: &Path) {
        let at = |second: u32| path.with_added_extension(format!("20300101-0000{second:02}"));
        let next = (0..60).rfind(|second| at(*second).exists()).unwrap_or(8) + 1;
        let _ = fs::remove_file(at(next - 2));
        fs::rename(path, at(next)).unwrap();
    }

    fn rotate_by_number(path: &Path) {
        let _ = fs::rename(path.with_added_extension("1"), path.with_added_extension("2"));
        fs::rename(path, path.with_added_extension("1")).unwrap();
    }

    #[tokio::test]
    async fn options_choose_what_is_printed() {
        for (query, expected) in [
            ("", "one\ntwo  x\n\nlast\n"),
            ("tailLines=0", ""),
            ("tailLines=2", "\nlast\n"),
            ("tailLines=99", "one\ntwo  x\n\nlast\n"),
            ("limitBytes=6", "one\ntw"),
            ("sinceSeconds=5", "last\n"),
            ("sinceTime=2030-01-01T00:00:04Z", "\nlast\n"),
            ("timestamps=true&tailLines=2", "2030-01-01T00:00:04.000000000Z \n2030-01-01T00:00:05.000000000Z last\n"),
            ("timestamps=1&sinceSeconds=8&limitBytes=38", "2030-01-01T00:00:02.000000000Z two  x\n"),
        ] {
            assert_eq!(printed(LOG, query).await, expected, "{query}");
        }
    }

    #[tokio::test]
    async fn a_tail_may_span_many_blocks() {
        let log: String = (0..9000).map(|number| format!("{NOW} stdout F {number}\n")).collect();
        let expected: String = (1000..9000).map(|number| format!("{number}\n")).collect();
        assert_eq!(printed(&log, "tailLines=8000").await, expected);
    }

    #[tokio::test]
    async fn a_tail_has_no_more_lines_than_asked_for_while_the_log_grows() {
        let file = tempfile::NamedTempFile::new().unwrap();
        ["a", "b"].iter().for_each(|line| append(file.path(), line));
        let mut files = LogFiles::open(file.path().into()).await.unwrap();
        files.stop_at_present_end().await.unwrap();
        append(file.path(), "c");
        files.skip_to_last(1).await.unwrap();
        append(file.path(), "d");
        assert_eq!(files.read().await.unwrap(), format!("{NOW} stdout F b\n").as_bytes());
        assert!(files.read().await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn following_crosses_rotations_and_ends_with_the_container() {
        follow_across(rotate_by_time).await;
        follow_across(rotate_by_number).await;
    }

    async fn follow_across(rotate: fn(&Path)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("0.log");
        append(&path, "a");
        let (changes, (end, ended)) = (Changes::default(), oneshot::channel::<()>());
        let follow = Follow { changes: changes.subscribe(&path).await.unwrap(), ended: ended.map(drop).boxed() };
        let mut chunks = pin!(read(path.clone(), &options(""), Some(follow)).await.unwrap());
        assert_eq!(chunks.try_next().await.unwrap().unwrap(), "a\n");

        rotate(&path);
        let (chunk, ()) = tokio::join!(chunks.try_next(), async { append(&path, "b") });
        assert_eq!(chunk.unwrap().unwrap(), "b\n");

        // The file being read is dropped altogether before the reader goes on.
        append(&path, "c");
        for line in ["d", "e", "f"] {
            rotate(&path);
            append(&path, line);
        }
        drop(end);
        assert_eq!(text(chunks).await, "c\nd\ne\nf\n");
    }
}
