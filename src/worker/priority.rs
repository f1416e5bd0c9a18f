//! Asks the kernel to run a media thread as soon as it wakes.

/// Best effort: without it, frames wait behind agent sockets and requests on a busy core.
#[cfg(target_os = "linux")]
pub fn favour_this_thread() {
    use nix::libc;

    /// Since Linux 6.12, any thread may ask for a short time slice, and then preempts others on waking.
    const SLICE_NS: u64 = 500_000;
    /// Needs `CAP_SYS_NICE`. Not real time, which would let a flood lock out the control API.
    const NICE: i32 = -10;

    // SAFETY: 0 means the calling thread, and the only pointer is to a whole `sched_attr`.
    unsafe {
        // A policy that the operator chose stays.
        if libc::sched_getscheduler(0) != libc::SCHED_OTHER {
            return;
        }
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.sched_nice = libc::getpriority(libc::PRIO_PROCESS, 0);
        attributes.sched_runtime = SLICE_NS;
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        libc::setpriority(libc::PRIO_PROCESS, 0, attributes.sched_nice.min(NICE));
    }
}

#[cfg(not(target_os = "linux"))]
pub fn favour_this_thread() {}
