"""The headings under which `covey list ALGO` shows settings."""

from fnmatch import fnmatchcase

OWN = "Its own"
TOPICS = {
    "Returns and losses": "gamma* n_step *_lambda clip loss double_q action_gap value_weight "
    "normalise_values scale_rewards normalise_rewards logit_penalty straight_through "
    "run.team_reward run.shaping run.limits* conservative*",
    "Optimising": "learning_rate actor_rate critic_rate final_rate_fraction optimiser "
    "actor_warmup momentum max_grad_norm weight_decay epochs minibatches run.horizon",
    "Exploring": "entropy_bonus distribution epsilon* noise* ou_theta temperature* *_entropy",
    "Replay and target networks": "replay_size warmup batch_size window burn_in update_interval "
    "updates_per_round priority_* tau target_* actor_delay",
    "Agents' networks": "network hidden layer_norm share_parameters dueling ensemble",
    "Graph and joint networks": "recurrent neighbours position_slice graph_* "
    "attention_heads blocks decay",
    "Critics and mixers": "critic* *_critic twin_critics infer_policies mixer* use_state",
    "What agents see": "see_* nearest history normalise_observations encoder image_size",
    "Collecting": "run.num_envs run.rollout_length run.width run.worker* run.python "
    "run.infos run.vary* run.roles*",
    "Self-play": "run.self_play run.share_policy run.pool_*",
    "Evaluating": "run.eval*",
    "The run": "steps team.* run.presets run.kernels run.checkpoint_seconds run.wandb_project",
    "The environment": "env.*",
}


def topic_of(key: str) -> str:
    name = key.removeprefix("algo.")
    for topic, patterns in TOPICS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return topic
    return OWN
