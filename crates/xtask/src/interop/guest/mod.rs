//! The runtime's tests on a kernel with cgroup v2, huge pages, AppArmor and SELinux, which qemu emulates.
//!
//! The guest has no network device. Its disk holds the test program and the host's own small tools.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use coracle_testkit::RootFs;

use super::bench::Bench;

const QEMU: &str = "qemu-system-x86_64";
const MOST_SECONDS: &str = "600";
const TOOLS: [&str; 14] =
    ["sh", "cat", "fallocate", "grep", "head", "id", "ls", "mknod", "mount", "readlink", "rm", "sleep", "stat", "stty"];
const MODULES: [&str; 2] = ["fs/overlayfs/overlay.ko", "drivers/net/veth.ko"];

/// A kernel runs only one of these security modules, so each gets a boot, with the tests to run in it.
const BOOTS: [(&str, &str); 2] = [
    (
        "apparmor",
        "limits:: usage:: devices::a_given confinement::only_the_standard users::root_owns oci_runtime::exits \
         labels::a_label labels::app_armor",
    ),
    ("selinux", "labels::a_label labels::se_linux"),
];

/// Where Debian's packages are installed, or unpacked by `.ci/unpack-guest`.
struct Packages(PathBuf);

pub fn run(bench: &Bench) -> Result<()> {
    let packages = Packages(bench.program(QEMU)?.ancestors().nth(3).context("qemu is not in usr/bin")?.into());
    let (scratch, version) = (tempfile::tempdir()?, packages.kernel_version()?);
    let root = packages.root_file_system(&bench.test_program("runtime")?, &version)?;
    let disk = scratch.path().join("disk");
    succeed(
        Command::new(bench.program("mke2fs")?).args(["-q", "-t", "ext4", "-d"]).arg(root.path()).arg(&disk).arg("2G"),
    )?;
    for (module, tests) in BOOTS {
        let chosen = Vec::from_iter(tests.split(' ').filter(|test| test.contains(bench.filter(""))));
        if chosen.is_empty() {
            continue;
        }
        let said = packages.boot(&version, &disk, module, &chosen.join(" "))?;
        print!("{said}");
        ensure!(
            said.contains("test result: ok") && !said.contains("was left out"),
            "not every test passed with {module}"
        );
    }
    Ok(())
}

impl Packages {
    fn kernel_version(&self) -> Result<String> {
        let names = fs::read_dir(self.0.join("boot")).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let newest = names.filter_map(|name| Some(name.to_str()?.strip_prefix("vmlinuz-")?.to_owned())).max();
        newest.with_context(|| format!("there is no kernel in {}/boot; run .ci/unpack-guest", self.0.display()))
    }

    fn root_file_system(&self, tests: &Path, version: &str) -> Result<RootFs> {
        let own = ["bin/busybox", "sbin/apparmor_parser", "usr/sbin/runc"].map(|path| self.0.join(path));
        let own = own.iter().map(PathBuf::as_path).chain([tests]).filter_map(Path::to_str);
        let root = RootFs::with_programs(&TOOLS.into_iter().chain(["umount"]).chain(own).collect::<Vec<_>>());
        let inside = |path: &str| root.path().join(path);
        fs::rename(inside("bin").join(tests.file_name().context("the tests have no name")?), inside("bin/tests"))?;
        // The real ldd is a long script, which takes seconds under emulation.
        for (path, script) in
            [("init", include_str!("init")), ("bin/ldd", "#!/bin/sh\nLD_TRACE_LOADED_OBJECTS=1 exec \"$1\"\n")]
        {
            root.add_file(path, script);
            fs::set_permissions(inside(path), fs::Permissions::from_mode(0o755))?;
        }
        root.add_file("/etc/resolv.conf", "");
        ["modules", "run", "sys", "var/lib", "var/log"].iter().try_for_each(|path| fs::create_dir_all(inside(path)))?;
        for module in MODULES.map(|module| self.0.join("lib/modules").join(version).join("kernel").join(module)) {
            let copy = inside("modules").join(module.file_name().unwrap_or_default());
            fs::copy(&module, copy).with_context(|| format!("cannot copy {}", module.display()))?;
        }
        let mut compile = self.command("usr/bin/secilc");
        root.add_file("policy.cil", include_str!("policy.cil"));
        succeed(compile.args(["--output=policy", "--filecontext=/dev/null", "policy.cil"]).current_dir(root.path()))?;
        Ok(root)
    }

    fn command(&self, program: &str) -> Command {
        let [libraries, more] = ["usr/lib", "lib"].map(|path| self.0.join(path).join("x86_64-linux-gnu"));
        let mut command = Command::new("timeout");
        command.arg(MOST_SECONDS).arg(self.0.join(program)).stdin(Stdio::null());
        command.env("QEMU_MODULE_DIR", libraries.join("qemu"));
        command.env("LD_LIBRARY_PATH", format!("{}:{}", libraries.display(), more.display()));
        command
    }

    /// Gives what the guest printed.
    fn boot(&self, version: &str, disk: &Path, module: &str, tests: &str) -> Result<String> {
        let mut qemu = self.command(&format!("usr/bin/{QEMU}"));
        qemu.args(["-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio", "-smp", "2", "-m", "1G"]);
        qemu.arg("-L").arg(self.0.join("usr/share/qemu")).arg("-L").arg(self.0.join("usr/share/seabios"));
        // Debian's cloud kernel needs no module for this kind of disk.
        let drive =
            format!("file={},format=raw,if=none,id=disk,snapshot=on", disk.display().to_string().replace(',', ",,"));
        qemu.args(["-drive", &drive, "-device", "nvme,drive=disk,serial=disk"]);
        qemu.arg("-kernel").arg(self.0.join(format!("boot/vmlinuz-{version}"))).arg("-append").arg(format!(
            "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 loglevel=1 panic=-1 mitigations=off audit=0 \
             cryptomgr.notests hugepages=8 lsm={module} -- {tests}"
        ));
        succeed(&mut qemu)
    }
}

fn succeed(command: &mut Command) -> Result<String> {
    let ended = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [said, complained] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(ended.status.success(), "{command:?} failed: {}\n{said}{complained}", ended.status);
    Ok(said)
}
