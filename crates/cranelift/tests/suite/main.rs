//! The bridge, tested through its public interface. What runs natively is limited to this machine.

#![allow(unsafe_code)]

mod files;
mod generated;
mod operations;
mod polls;
mod programs;
mod runtimes;
mod shadows;
mod trips;
#[cfg(target_arch = "x86_64")]
mod vectors;
