//! Hosts that cannot run containers.

use coracle_runtime::preflight;
use rustix::mount::{MountFlags, mount};
use rustix::process::Uid;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_thread_uid};

#[test]
fn the_preflight_check_names_what_is_missing_and_the_remedy() {
    coracle_testkit::isolated(|_| {
        let assert_names = |cause: &str, remedy: &str| {
            let refusal = preflight().unwrap_err().to_string();
            assert!(refusal.contains(cause) && refusal.contains(remedy), "{refusal}");
        };
        mount("tmpfs", "/sys/fs/cgroup", "tmpfs", MountFlags::empty(), None).unwrap();
        assert_names("cpu cgroup controller", "mount it at /sys/fs/cgroup/cpu");

        let mut sets = capabilities(None).unwrap();
        sets.effective -= CapabilitySet::SYS_ADMIN;
        sets.permitted -= CapabilitySet::SYS_ADMIN;
        set_capabilities(None, sets).unwrap();
        assert_names("CAP_SYS_ADMIN", "privileged");

        std::thread::scope(|scope| {
            scope.spawn(|| {
                set_thread_uid(Uid::from_raw(1000)).unwrap();
                assert_names("root", "sudo");
            });
        });
    });
}
