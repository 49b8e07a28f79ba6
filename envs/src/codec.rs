//! The binary form of snapshots and messages. Stored results use open formats instead.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result};

/// Without a limit, a corrupt length makes the decoder abort the process.
const MAX_BYTES: usize = isize::MAX as usize >> if usize::BITS > 32 { 29 } else { 0 };

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_BYTES>()
}

/// Encodes `value` behind the `version` of its layout.
pub fn encode<T: Serialize>(version: u8, value: &T) -> Result<Vec<u8>> {
    let mut bytes = vec![version];
    bincode::serde::encode_into_std_write(value, &mut bytes, config())
        .map_err(|cause| Error::Failure(format!("cannot encode a snapshot: {cause}")))?;
    Ok(bytes)
}

/// Decodes what [`encode`] wrote with the same `version`.
pub fn decode<T: DeserializeOwned>(version: u8, bytes: &[u8]) -> Result<T> {
    let damaged = |cause: String| Error::Failure(format!("cannot decode a snapshot: {cause}"));
    match bytes.split_first() {
        Some((&found, body)) if found == version => {
            let decoded = bincode::serde::decode_from_slice(body, config());
            decoded.map(|(value, _)| value).map_err(|cause| damaged(cause.to_string()))
        }
        Some((found, _)) => Err(damaged(format!("it has version {found}, not {version}"))),
        None => Err(damaged("it is empty".into())),
    }
}
