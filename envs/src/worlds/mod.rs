//! The built-in worlds.

mod dpomdp;
mod firefighting;
mod history;
mod pollution;
mod spread;
mod sysadmin;
mod traffic;

use crate::{Catalogue, Environment};

/// Every built-in world, by its `env.name`.
pub fn catalogue() -> Catalogue<dyn Environment> {
    let mut worlds = Catalogue::default();
    worlds.register("dpomdp", dpomdp::build);
    worlds.register("firefighting", firefighting::build);
    worlds.register("pollution", pollution::build);
    worlds.register("spread", spread::build);
    worlds.register("sysadmin", sysadmin::build);
    worlds.register("traffic", traffic::build);
    worlds
}
