//! Encodes 8 MiB, and decodes them again.

use base64::prelude::{BASE64_STANDARD, Engine};

fn main() {
    let data = ecosystem::noise(8 << 20);
    ecosystem::time(|| BASE64_STANDARD.decode(BASE64_STANDARD.encode(&data)).expect("it was encoded"));
}
