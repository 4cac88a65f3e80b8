//! The ioctls of loop devices and ext4, which `rustix` does not wrap.
#![expect(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

const LOOP_CLR_FD: u32 = 0x4C01;
const LOOP_GET_STATUS64: u32 = 0x4C05;
const LOOP_SET_CAPACITY: u32 = 0x4C07;
const LOOP_CONFIGURE: u32 = 0x4C0A;
const LOOP_CTL_GET_FREE: u32 = 0x4C82;
// Some processors encode the direction of a request in other bits.
const FIFREEZE: u32 = libc::_IOWR::<i32>(b'X' as u32, 119) as u32;
const FITHAW: u32 = libc::_IOWR::<i32>(b'X' as u32, 120) as u32;
const EXT4_IOC_RESIZE_FS: u32 = libc::_IOW::<u64>(b'f' as u32, 16) as u32;

const AUTOCLEAR: u32 = 4;
/// Keeps the data from being cached twice. The kernel drops the flag where the file does not allow it.
const DIRECT_IO: u32 = 16;

/// The kernel's `loop_info64`.
#[repr(C)]
#[derive(Default)]
struct LoopInfo {
    file_device: u64,
    file_inode: u64,
    _numbers: [u32; 9],
    flags: u32,
    _names: [u64; 22],
}

/// The kernel's `loop_config`.
#[repr(C)]
#[derive(Default)]
struct LoopConfig {
    file: i32,
    block_size: u32,
    info: LoopInfo,
    _reserved: [u64; 8],
}

const _: () = assert!(size_of::<LoopInfo>() == 232 && size_of::<LoopConfig>() == 304);

/// Every caller is in this file, and passes the type that its request takes.
fn ioctl<T>(file: impl AsFd, request: u32, argument: &mut T) -> io::Result<u32> {
    // SAFETY: the descriptor is open, and the kernel touches no more than the `T` that is borrowed for the call.
    let result = unsafe { libc::ioctl(file.as_fd().as_raw_fd(), request as _, std::ptr::from_mut(argument)) };
    u32::try_from(result).map_err(|_| io::Error::last_os_error())
}

fn command(file: impl AsFd, request: u32) -> io::Result<u32> {
    ioctl(file, request, &mut 0_i32)
}

pub fn free_loop_number(control: impl AsFd) -> io::Result<u32> {
    command(control, LOOP_CTL_GET_FREE)
}

/// Unless it `stays`, the device lets go of the file when it is neither open nor mounted.
pub fn bind_loop(device: impl AsFd, file: impl AsFd, stays: bool) -> io::Result<()> {
    let info = LoopInfo { flags: DIRECT_IO | if stays { 0 } else { AUTOCLEAR }, ..Default::default() };
    let mut config = LoopConfig { file: file.as_fd().as_raw_fd(), block_size: 512, info, ..Default::default() };
    ioctl(device, LOOP_CONFIGURE, &mut config).map(drop)
}

/// The device and the inode of the file behind a loop device.
pub fn file_of_loop(device: impl AsFd) -> io::Result<(u64, u64)> {
    let mut info = LoopInfo::default();
    ioctl(device, LOOP_GET_STATUS64, &mut info).map(|_| (info.file_device, info.file_inode))
}

/// Whether the device keeps its file after its last user has closed it.
pub fn loop_stays(device: impl AsFd) -> io::Result<bool> {
    let mut info = LoopInfo::default();
    ioctl(device, LOOP_GET_STATUS64, &mut info).map(|_| info.flags & AUTOCLEAR == 0)
}

/// It takes effect when the last user has closed the device.
pub fn unbind_loop(device: impl AsFd) -> io::Result<()> {
    command(device, LOOP_CLR_FD).map(drop)
}

pub fn reread_loop_size(device: impl AsFd) -> io::Result<()> {
    command(device, LOOP_SET_CAPACITY).map(drop)
}

/// Writes everything out and holds further writes. A file system that is frozen already stays so.
pub fn freeze(root: impl AsFd) -> io::Result<()> {
    unless(libc::EBUSY, command(root, FIFREEZE))
}

pub fn thaw(root: impl AsFd) -> io::Result<()> {
    unless(libc::EINVAL, command(root, FITHAW))
}

/// It needs `CAP_SYS_RESOURCE`.
pub fn grow_mounted_ext4(root: impl AsFd, mut blocks: u64) -> io::Result<()> {
    ioctl(root, EXT4_IOC_RESIZE_FS, &mut blocks).map(drop)
}

fn unless(harmless: i32, result: io::Result<u32>) -> io::Result<()> {
    match result {
        Err(error) if error.raw_os_error() != Some(harmless) => Err(error),
        _ => Ok(()),
    }
}
