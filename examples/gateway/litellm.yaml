model_list:
  - model_name: gpt
    litellm_params:
      model: openai/gpt-4o
  - model_name: claude
    litellm_params:
      model: anthropic/claude-sonnet-4-5

guardrails:
  - guardrail_name: loopbreak
    litellm_params:
      guardrail: loopbreak.frameworks.litellm.LoopbreakGuardrail
      mode: [pre_call, post_call]
      default_on: true
