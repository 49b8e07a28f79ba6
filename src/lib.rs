//! Decentralised multi-agent learning with causal models.
