//! Exec, attach and port-forward through the runtime's streaming server.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use coracle_runtime::{ExecConfig, Output, Runtime, Streams, TerminalSize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::bench::{container, on_containerd, shell};

const ALL: Streams = Streams { stdin: true, stdout: true, stderr: true };

async fn text(output: Option<Output>) -> String {
    let mut text = String::new();
    output.expect("it was asked for").read_to_string(&mut text).await.expect("text");
    text
}

#[test]
fn a_command_gets_its_input_to_the_end_a_terminal_its_size_and_a_probe_its_limit() {
    on_containerd(async |bench| {
        let id = bench.run(container("main", "sleep 999")).await;
        let exec =
            async |script, tty| bench.cri.exec(&id, ExecConfig { command: shell(script), streams: ALL, tty }).await;

        let (session, input) = (exec("cat; echo over >&2; exit 3", false).await.unwrap(), "0123456789".repeat(200_000));
        let (mut stdin, sent) = (session.stdin.unwrap(), input.clone());
        let write = async move { stdin.write_all(sent.as_bytes()).await.unwrap() };
        let ((), stdout, stderr, code) = tokio::join!(write, text(session.stdout), text(session.stderr), session.exit);
        assert_eq!((stdout == input, &*stderr, code), (true, "over\n", Ok(3)));

        let script = r#"until [ "$(stty size 2>&1)" = "40 100" ]; do sleep 0.05; done; echo sized"#;
        let session = exec(script, true).await.unwrap();
        session.terminal.as_ref().unwrap().resize(TerminalSize { columns: 100, rows: 40 }).unwrap();
        assert_eq!(tokio::join!(text(session.stdout), session.exit), ("sized\r\n".into(), Ok(0)));

        let missing = bench.cri.exec(&id, ExecConfig { command: vec!["none".into()], streams: ALL, tty: false }).await;
        assert!(missing.unwrap().exit.await.unwrap_err().to_string().contains("executable file not found"));
        let slow = bench.cri.run_command(&id, shell("exec sleep 999"), Some(Duration::from_secs(1))).await;
        assert!(slow.err().unwrap().to_string().contains("timeout"));
    });
}

#[test]
fn attach_reaches_the_first_process_and_a_connection_the_pods_loopback() {
    on_containerd(async |bench| {
        let mut config = container("main", "read word; echo got $word; sleep 999");
        config.stdin = true;
        let session = bench.cri.attach(&bench.run(config).await, ALL).await.unwrap();
        let (mut stdin, mut answer) = (session.stdin.unwrap(), [0; 7]);
        stdin.write_all(b"it\n").await.unwrap();
        session.stdout.unwrap().read_exact(&mut answer).await.unwrap();
        assert_eq!(&answer, b"got it\n");

        let listener = bench.containerd.pod_network().enter(|| TcpListener::bind("127.0.0.1:80").unwrap());
        std::thread::spawn(move || {
            let (mut stream, mut question) = (listener.accept().unwrap().0, [0; 4]);
            stream.read_exact(&mut question).and_then(|()| stream.write_all(&question.repeat(2))).unwrap();
        });
        let mut connection = bench.cri.connect(&bench.sandbox, 80).await.unwrap();
        connection.write_all(b"ping").await.unwrap();
        assert_eq!(text(Some(Box::new(connection))).await, "pingping");
        assert_eq!(text(Some(Box::new(bench.cri.connect(&bench.sandbox, 81).await.unwrap()))).await, "");
    });
}
