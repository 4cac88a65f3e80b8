//! Cuts the power under the program's commands, again and again on one data folder.
//!
//! `strace` kills the command as it enters a chosen system call, or it is killed when it is done. Then the [`Disk`]
//! drops or tears what was not synced. A seed fixes the commands, calls and tears, but not the order of threads.

mod images;
mod objects;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use coracle_client::Client;
use coracle_pki::Kubeconfig;
use coracle_server::Backup;
use coracle_testkit::{isolated_within, soak};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use self::{images::Images, objects::Objects};
use super::{disk::Disk, tree};
use crate::cluster::{PROGRAM, SERVER_ONLY, block_on};

const KEYS: [&str; 5] = ["ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key"];
const LOG: &str = "/run/log";
/// So many cuts hit one data folder. The last follows a start that is left to check everything.
const ROUNDS_PER_FOLDER: u64 = 10;

#[derive(Clone, Copy, Debug)]
enum Step {
    Up,
    Import(usize),
    RemoveImage(usize),
    RotateKey,
    Backup,
    Restore,
}

/// A data folder, and what the program has promised about it.
struct Site {
    data: PathBuf,
    backup: PathBuf,
    /// From the first start that got as far as saying so.
    owner: Option<Kubeconfig>,
    objects: Objects,
    /// What a restore may bring back, once a backup has been acknowledged.
    backed_up: Option<Objects>,
    images: Images,
}

impl Site {
    fn new(disk: &Path) -> Self {
        let folder = disk.join("site");
        _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).and_then(|()| File::open(disk)?.sync_all()).expect("a folder");
        let (data, backup, objects) = (folder.join("lib/data"), folder.join("backup"), Objects::default());
        Self { data, backup, owner: None, objects, backed_up: None, images: Images::new() }
    }

    fn choose(&self, random: &mut StdRng) -> Step {
        match (random.random_range(0..12), random.random_range(0..Images::COUNT)) {
            (0..3, image) if self.images.is_promised(image) => Step::RemoveImage(image),
            (0..3, image) => Step::Import(image),
            (3, _) if self.owner.is_some() => Step::RotateKey,
            (4 | 5, _) if self.backed_up.is_some() && random.random_ratio(3, 4) => Step::Restore,
            (4 | 5, _) if self.owner.is_some() => Step::Backup,
            _ => Step::Up,
        }
    }

    /// Returns whether `fault`, an injection of strace's, has killed the command.
    async fn take(&mut self, step: Step, fault: Option<&str>, random: &mut StdRng) -> Result<bool> {
        let mut command = Command::new(if fault.is_some() { "strace" } else { PROGRAM });
        if let Some(fault) = fault {
            command.args(["-Df", "-o/dev/null", "-etrace=%file,%desc", &format!("-einject={fault}"), PROGRAM]);
        }
        command.arg("--data-dir").arg(&self.data).stdout(Stdio::piped()).stderr(File::create(LOG)?);
        match step {
            Step::Up => command.args(["up", "--port=0"]).args(SERVER_ONLY),
            Step::Import(image) => command.args(["image", "import"]).arg(Images::archive(image)),
            Step::RemoveImage(image) => command.args(["image", "remove", &Images::name(image)]),
            Step::RotateKey => command.args(["secrets", "rotate-key"]),
            Step::Backup => command.arg("backup").arg(&self.backup),
            Step::Restore => command.args(["restore", "--force"]).arg(&self.backup),
        };
        let mut process = command.spawn().context("strace is installed")?;
        let mut lines = BufReader::new(process.stdout.take().context("a pipe")?).lines().map_while(Result::ok);
        let mut served = Ok(false);
        if lines.any(|line| line.contains("is up")) {
            served = self.serve(random).await;
            process.kill()?;
        }
        let status = process.wait()?;
        ensure!(status.code().unwrap_or(0) == 0, "it has failed: {}", fs::read_to_string(LOG)?);
        let is_done = served? || status.success();
        ensure!(is_done || fault.is_some(), "it has not finished: {}", fs::read_to_string(LOG)?);
        match step {
            Step::Import(image) => self.images.promise(image, is_done.then_some(true)),
            Step::RemoveImage(image) => self.images.promise(image, is_done.then_some(false)),
            Step::Backup if is_done => self.backed_up = Some(self.objects.clone()),
            Step::Backup => self.backed_up.iter_mut().for_each(|earlier| earlier.admit(&self.objects)),
            Step::Restore => self.objects.restore(self.backed_up.as_ref().context("a backup")?, is_done),
            Step::Up | Step::RotateKey => {}
        }
        Ok(!is_done)
    }

    /// Returns whether the server has lived through it. The first credential that it ever gave out must work.
    async fn serve(&mut self, random: &mut StdRng) -> Result<bool> {
        let written = Kubeconfig::read(&self.data.join("kubeconfig"))?;
        let owner = Kubeconfig { server: written.server.clone(), ..self.owner.get_or_insert(written).clone() };
        let client = Client::https(&owner)?;
        Ok(self.objects.check(&client).await? && self.objects.change(&client, random).await?)
    }

    fn check_files(&self) -> Result<()> {
        let keys = tree(&self.data.join("keys"));
        // The next command finishes a restore, which moves the keys.
        let are_promised = self.owner.is_some() && !self.data.join("restore.ready").exists();
        for name in KEYS.into_iter().chain(["secrets.key"]) {
            let is_whole = |key: &Vec<u8>| !key.contains(&0) && (key.ends_with(b"-----\n") || key.ends_with(b"=\n"));
            ensure!(keys.get(Path::new(name)).map_or(!are_promised, is_whole), "{name} is torn or lost");
        }
        let kubeconfig = self.data.join("kubeconfig");
        if self.owner.is_some() || kubeconfig.exists() {
            Client::https(&Kubeconfig::read(&kubeconfig)?)?;
        }
        if self.backed_up.is_some() || self.backup.exists() {
            Backup::parse(fs::read(&self.backup)?).context("the backup")?;
        }
        self.images.check(&self.data)
    }
}

/// Each thread counts its own calls, and small numbers are the likelier.
fn kill_at_some_call(step: Step, random: &mut StdRng) -> String {
    let calls: &[_] = match step {
        Step::Up => &[("fsync", 16.0), ("fdatasync", 30.0), ("fdatasync", 30.0), ("pwrite64", 600.0)],
        Step::Import(_) | Step::RemoveImage(_) => {
            &[("fsync", 24.0), ("syncfs", 2.0), ("/^rename", 3.0), ("write", 200.0)]
        }
        _ => &[("fsync", 20.0), ("fdatasync", 20.0), ("pwrite64", 200.0), ("/^rename", 12.0)],
    };
    let (call, most): (_, f64) = calls[random.random_range(0..calls.len())];
    format!("{call}:signal=KILL:when={}", 1 + (most * random.random::<f64>().powf(1.5)) as u32)
}

#[test]
fn nothing_acknowledged_is_lost_and_no_file_is_torn() {
    isolated_within(Duration::from_mins(soak(2, 120)), |machine| {
        let (folder, mut interrupted, rounds) = (machine.scratch().join("disk"), 0, soak(ROUNDS_PER_FOLDER, 1000));
        let (disk, mut site) = (Disk::mount(&folder), Site::new(&folder));
        block_on(async {
            for seed in 1..=rounds {
                let (random, is_last) = (&mut StdRng::seed_from_u64(seed), seed % ROUNDS_PER_FOLDER == 0);
                let step = if is_last { Step::Up } else { site.choose(random) };
                let fault = (!is_last).then(|| kill_at_some_call(step, random));
                let what = format!("round {seed}, {step:?} with {fault:?}");
                interrupted += u64::from(site.take(step, fault.as_deref(), random).await.expect(&what));
                disk.cut_power(random);
                site.check_files().expect(&what);
                if is_last {
                    println!("{seed} cuts, {interrupted} of them in the middle of a command");
                    site = Site::new(&folder);
                }
            }
        });
        assert!(interrupted > 0);
    });
}

#[test]
fn the_cuts_expose_a_sync_that_does_nothing() {
    coracle_testkit::isolated(|machine| {
        let folder = machine.scratch().join("disk");
        let disk = Disk::mount(&folder);
        let cases = [
            // The first calls are for the kubeconfig and its like.
            ("fdatasync:when=4+", &[Step::Up, Step::Up][..], 1, "was acknowledged"),
            ("fdatasync", &[Step::Up], 0, "is torn or lost"),
            ("syncfs", &[Step::Import(Images::LARGE)], 0, "layer"),
        ];
        for (call, steps, honest_steps, expected) in cases {
            let (mut site, random, idle) =
                (Site::new(&folder), &mut StdRng::seed_from_u64(0), format!("{call}:retval=0"));
            block_on(async {
                let attempt = async {
                    for (number, &step) in steps.iter().chain([&Step::Up]).enumerate() {
                        site.take(step, (number == honest_steps).then_some(&idle), random).await?;
                        disk.cut_power(random);
                        site.check_files()?;
                    }
                    anyhow::Ok(())
                };
                let finding = format!("{:#}", attempt.await.expect_err(call));
                assert!(finding.contains(expected), "without {call}: {finding}");
            });
        }
    });
}
