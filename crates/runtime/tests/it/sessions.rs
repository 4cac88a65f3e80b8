//! Exec and attach.

use coracle_runtime::*;
use tokio::io::AsyncWriteExt;

use crate::harness::*;

async fn type_in(stdin: Option<Input>, text: &str) {
    stdin.expect("input was asked for").write_all(text.as_bytes()).await.expect("the process reads");
}

#[test]
fn an_exec_streams_input_and_output_and_gives_its_code() {
    on_node(async |node| {
        let id = node.start(node.container(IDLE)).await;
        let session = node.session(&id, "cat; echo problem >&2; exit 7", ALL_STREAMS, false).await;
        let text = "0123456789".repeat(100_000);
        let ((), stdout) = tokio::join!(type_in(session.stdin, &text), read_all(session.stdout));
        assert!(stdout == text);
        assert_eq!((read_all(session.stderr).await, session.exit.await), ("problem\n".into(), Ok(7)));

        let silent = node.session(&id, "cat && echo unheard", Streams::default(), false).await;
        assert!(silent.stdin.is_none() && silent.stdout.is_none() && silent.stderr.is_none());
        assert_eq!((silent.exit.await, node.log(&id)), (Ok(0), String::new()));
    });
}

#[test]
fn an_exec_that_cannot_run_says_why() {
    on_node(async |node| {
        let id = node.start(node.container(IDLE)).await;
        let missing = || ExecConfig { command: vec!["missing".into()], ..ExecConfig::default() };
        let refusal = node.runtime.exec(&id, missing()).await.err();
        assert!(matches!(&refusal, Some(Error::Start(cause)) if cause.contains("not found")), "{refusal:?}");
        node.runtime.stop_container(&id, std::time::Duration::ZERO).await.unwrap();
        assert!(matches!(node.runtime.exec(&id, missing()).await, Err(Error::NotRunning(_))));
        assert!(matches!(node.runtime.exec(&ContainerId("x".into()), missing()).await, Err(Error::NotFound(_))));
    });
}

#[test]
fn an_abandoned_exec_is_killed_with_its_children() {
    on_node(async |node| {
        let id = node.start(ContainerConfig { stdin: true, ..node.container("exec cat") }).await;
        let session = node.session(&id, "sleep 1000 & sleep 1000; true", OUTPUT, false).await;
        until(|| processes_named("sleep").len() == 2).await;
        drop(session);
        until(|| processes_named("sleep").is_empty()).await;
        assert_eq!(node.status(&id).exit, None);
    });
}

#[test]
fn a_terminal_belongs_to_the_container_and_can_be_resized() {
    on_node(async |node| {
        let script =
            "read line; echo $line $TERM $(stty size </dev/tty) $(readlink /proc/self/fd/0) >/dev/stderr; exit 4";
        let first = ContainerConfig { stdin: true, tty: true, ..node.container(script) };
        let user = User { uid: Some(1000), ..User::default() };
        let (attached, entered) =
            (node.start(first).await, node.start(ContainerConfig { user, ..node.container(IDLE) }).await);
        let attach = node.runtime.attach(&attached, ALL_STREAMS).await.unwrap();
        for session in [attach, node.session(&entered, script, ALL_STREAMS, true).await] {
            session.terminal.unwrap().resize(TerminalSize { columns: 99, rows: 33 }).unwrap();
            type_in(session.stdin, "typed\n").await;
            assert_eq!(read_all(session.stdout).await, "typed\r\ntyped xterm 33 99 /dev/pts/0\r\n");
            assert_eq!(session.exit.await, Ok(4));
        }
        assert_eq!(node.log(&attached), "typed\ntyped xterm 33 99 /dev/pts/0");
    });
}

#[test]
fn input_outlasts_a_session_unless_it_is_for_one_only() {
    on_node(async |node| {
        let lasting = node.start(ContainerConfig { stdin: true, ..node.container("head -n2") }).await;
        for line in ["one\n", "two\n"] {
            type_in(node.runtime.attach(&lasting, ALL_STREAMS).await.unwrap().stdin, line).await;
        }
        node.exit(&lasting).await;
        assert_eq!(node.log(&lasting), "one\ntwo");

        let once = node.start(ContainerConfig { stdin: true, stdin_once: true, ..node.container("cat") }).await;
        let session = node.runtime.attach(&once, ALL_STREAMS).await.unwrap();
        type_in(session.stdin, "all").await;
        assert_eq!((read_all(session.stdout).await, session.exit.await), ("all".into(), Ok(0)));
    });
}

#[test]
fn a_slow_session_misses_nothing_and_a_vanished_one_holds_nothing_up() {
    on_node(async |node| {
        // The first amount lets the container end before the session reads, and the second does not.
        for bytes in [100_000, 3_000_000] {
            let script = format!("read line; head -c{bytes} /dev/zero");
            let id = node.start(ContainerConfig { stdin: true, ..node.container(&script) }).await;
            let vanished = node.runtime.attach(&id, OUTPUT).await.unwrap();
            let slow = node.runtime.attach(&id, ALL_STREAMS).await.unwrap();
            type_in(slow.stdin, "go\n").await;
            until(|| node.log(&id).len() > 40_000).await;
            assert_eq!(
                node.exec(&node.start_in(&node.sandbox_of(&id).id, node.container(IDLE)).await, "echo free").await,
                "free"
            );
            drop(vanished);
            assert_eq!((read_all(slow.stdout).await.len(), slow.exit.await), (bytes, Ok(0)));
        }
    });
}
