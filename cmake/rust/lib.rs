mod images;

pub use llguidance::ffi::*;
use sha2::{Digest, Sha256};

#[unsafe(no_mangle)]
extern "C" fn varve_sha256_new() -> Box<Sha256> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn varve_sha256_free(_sum: Box<Sha256>) {}

/// `bytes` is not null, and points to `size` of them.
#[unsafe(no_mangle)]
unsafe extern "C" fn varve_sha256_add(sum: &mut Sha256, bytes: *const u8, size: usize) {
    sum.update(unsafe { std::slice::from_raw_parts(bytes, size) });
}

#[unsafe(no_mangle)]
extern "C" fn varve_sha256_digest(sum: &Sha256, digest: &mut [u8; 32]) {
    *digest = sum.clone().finalize().into();
}
