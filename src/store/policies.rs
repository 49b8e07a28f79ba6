//! Learned parameters as safetensors, with each tensor named `OWNER/TENSOR`.

use std::{collections::HashMap, fs, path::Path};

use macm_agents::{Tensor, credit::Ear};
use macm_envs::{Error, Result};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use sha2::{Digest, Sha256};

use super::{
    FORMAT_VERSION, RunDirectory, cannot_write,
    model::{SUBSCRIPTIONS, Subscriptions},
    team::{self, TEAM},
};
use crate::{acting::Policies, plan::Plan};

/// The format limits a file's header to 100 MB, so large teams take several files.
const OWNERS_PER_FILE: usize = 4096;
const VERSION_KEY: &str = "format_version";

fn file_name(part: usize) -> String {
    format!("policies/part-{part}.safetensors")
}

/// Stores `policies` and what they hear, and returns their fingerprint.
pub(crate) fn write_policies(
    directory: &RunDirectory,
    plan: &Plan,
    policies: &Policies,
    ears: &[Ear],
) -> Result<String> {
    if plan.listens {
        directory.keep_json(SUBSCRIPTIONS, &Subscriptions::of(plan, ears))?;
    }
    directory.keep(TEAM, team::describe(plan, ears).to_string())?;
    let mut hash = Sha256::new();
    for (part, owners) in plan.owners.chunks(OWNERS_PER_FILE).enumerate() {
        let mut tensors = Vec::new();
        for (owner, number) in owners.iter().zip(part * OWNERS_PER_FILE..) {
            for Tensor { name, shape, values } in owner.method.export(&policies[&number]) {
                let bytes: Vec<u8> = values.into_iter().flat_map(f32::to_le_bytes).collect();
                hash.update(&bytes);
                tensors.push((format!("{}/{name}", owner.name), shape, bytes));
            }
        }
        let views = tensors.iter().map(|(name, shape, bytes)| {
            Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytes)?))
        });
        let metadata = HashMap::from([(VERSION_KEY.to_owned(), FORMAT_VERSION.to_string())]);
        let file = views
            .collect::<std::result::Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, Some(metadata)));
        let name = file_name(part);
        directory
            .keep(&name, file.map_err(|cause| cannot_write(&directory.path.join(&name), cause))?)?;
    }
    Ok(format!("{:x}", hash.finalize())[..32].to_owned())
}

/// Adds the tensors of one file to those of their owners.
fn read_file(
    path: &Path,
    by_owner: &mut HashMap<String, Vec<Tensor>>,
) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let bytes = fs::read(path)?;
    let (_, header) = SafeTensors::read_metadata(&bytes)?;
    let version = header.metadata().as_ref().and_then(|metadata| metadata.get(VERSION_KEY));
    if version != Some(&FORMAT_VERSION.to_string()) {
        return Err(format!(
            "this macm reads version {FORMAT_VERSION} of the format, and the file has another"
        )
        .into());
    }
    for (full_name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        let values: Vec<f32> =
            view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let is_sound = view.dtype() == Dtype::F32 && values.iter().all(|value| value.is_finite());
        let Some((owner, name)) = full_name.rsplit_once('/').filter(|_| is_sound) else {
            return Err(
                format!("{full_name} is not an owner's tensor of finite 32-bit numbers").into()
            );
        };
        let tensor = Tensor { name: name.to_owned(), shape: view.shape().to_vec(), values };
        by_owner.entry(owner.to_owned()).or_default().push(tensor);
    }
    Ok(())
}

/// The stored parameters of every owner in `plan`.
pub(crate) fn read_policies(directory: &Path, plan: &Plan) -> Result<Policies> {
    let mut by_owner = HashMap::new();
    let paths = (0..).map(|part| directory.join(file_name(part)));
    for path in paths.take_while(|path| path.exists()) {
        read_file(&path, &mut by_owner)
            .map_err(|cause| Error::Input(format!("cannot read {}: {cause}", path.display())))?;
    }
    let place = directory.display();
    if by_owner.is_empty() {
        return Err(Error::Input(format!(
            "{place} holds no policies; its run did not finish, and `macm resume` goes on with it"
        )));
    }
    let import = |(number, owner): (usize, &crate::plan::OwnerPlan)| {
        let name = &owner.name;
        let tensors = by_owner
            .get(name)
            .ok_or_else(|| Error::Input(format!("{place} holds no policy for {name}")))?;
        let misfit = |cause| {
            Error::Input(format!(
                "{place}: the policy of {name} does not fit these settings: {cause}"
            ))
        };
        Ok((number, owner.method.import(tensors).map_err(misfit)?))
    };
    plan.owners.iter().enumerate().map(import).collect()
}
