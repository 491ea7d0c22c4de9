# In: corpora, and the state that the year before left. Out: this year's pre-decay state and checkpoint.

STABLE = plmflow.for_rule("stable")


rule stable:
    """Train to the pre-decay state, from which the next year continues."""
    input:
        STABLE.inputs,
    output:
        STABLE.output,
    log:
        STABLE.log,
    threads: STABLE.threads
    resources:
        **STABLE.resources,
    params:
        **STABLE.params,
    message:
        "{params.does}"
    shell:
        JOB


DECAY = plmflow.for_rule("decay")


rule decay:
    """Decay the learning rate to zero, giving the model that is evaluated."""
    input:
        DECAY.inputs,
    output:
        DECAY.output,
    log:
        DECAY.log,
    threads: DECAY.threads
    resources:
        **DECAY.resources,
    params:
        **DECAY.params,
    message:
        "{params.does}"
    shell:
        JOB
