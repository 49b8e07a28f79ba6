//! The split of a team reward, against the terms that the reward was summed from.

use macm_agents::credit::{SplitFit, Splitting};
use macm_envs::{ActionSpace, Domain, Ending, Key, Reward, Sharing, Spec, Take, Tape};

const AGENTS: usize = 12;
const REPLICAS: usize = 16;
const STEPS: usize = 32;

/// The root mean square error of the learned parts, each less its mean. An agent's `term` comes from its
/// number, its variable and its action. The variables have this share in `common`.
fn error(common: f32, term: impl Fn(usize, f32, f32) -> f32) -> f32 {
    let mut spec = Spec::new(Reward::Team, STEPS, Ending::Truncated);
    for agent in 0..AGENTS {
        spec.add_agent(agent.to_string(), ActionSpace::Discrete(2));
        spec.add_observed(agent, "x", Sharing::Private, Domain::SCALAR);
    }
    let splitting = Splitting::new(&spec).unwrap();
    let (mut fit, mut stream, mut squares) = (SplitFit::new(&splitting), Key::new(3).stream(), 0.0);
    let terms = |take: &Take, replica: usize, agent: usize| {
        term(agent, take.before[replica * AGENTS + agent], take.actions[replica * AGENTS + agent])
    };
    for _ in 0..40 {
        let mut tape = Tape::default();
        for _ in 0..STEPS {
            let mut take = Take { after: vec![0.0; REPLICAS * AGENTS], ..Take::default() };
            for replica in 0..REPLICAS {
                let shared = stream.uniform();
                for _ in 0..AGENTS {
                    take.before
                        .push(2.0 * (common * shared + (1.0 - common) * stream.uniform()) - 1.0);
                    take.actions.push(stream.below(2) as f32);
                }
                let reward = (0..AGENTS).map(|agent| terms(&take, replica, agent)).sum();
                take.rewards.push(reward);
            }
            tape.takes.push(take);
        }
        fit.observe(&splitting.equations(&spec, &tape, REPLICAS));
        let (parts, gradients) = splitting.parts(&spec, &tape, fit.split(), REPLICAS);
        fit.depart(&splitting, &gradients);
        squares = 0.0;
        for (replica, parts) in parts.iter().enumerate() {
            for (step, take) in tape.takes.iter().enumerate() {
                let total: f32 = parts.iter().skip(step).step_by(STEPS).sum();
                assert!((total - take.rewards[replica]).abs() < 1e-3);
            }
            for (agent, part) in parts.chunks(STEPS).enumerate() {
                let errors = part
                    .iter()
                    .zip(&tape.takes)
                    .map(|(own, take)| own - terms(take, replica, agent));
                let mean = errors.clone().sum::<f32>() / STEPS as f32;
                squares += errors.map(|error| (error - mean).powi(2)).sum::<f32>();
            }
        }
    }
    (squares / (REPLICAS * STEPS * AGENTS) as f32).sqrt()
}

#[test]
fn the_parts_add_up_to_the_reward_and_are_its_terms() {
    let alike = |_, x: f32, action: f32| action * (x - 0.2) + 0.5 * x;
    let unlike =
        |agent: usize, x: f32, action: f32| action * (agent % 3) as f32 + x * (agent % 2) as f32;
    assert!(error(0.0, alike) < 0.01);
    // The shared function alone would be off by 0.5.
    assert!(error(0.0, unlike) < 0.05);
    // Departures that are refitted all at once must not run away where agents move together.
    assert!(error(0.9, unlike) < 0.5);
}
