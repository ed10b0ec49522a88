// The ways to reach the person, the model's next turn and the run itself. None of them throws.

// A reminder about a turn is of no use much later.
const REMINDER_MS = 60_000;

export function warn(api, text) {
  try {
    api.logger.warn(text);
  } catch {
    console.warn(text);
  }
}

/** Unless the user has chosen, only OpenClaw's owner hears from us: others may be a bot's customers. */
export function isInChat(api, { chat, isOwner }) {
  return Boolean(chat?.to && chat.channelId !== "webchat" && (api.pluginConfig?.explainInChannels ?? isOwner));
}

export async function tell(api, session, text) {
  warn(api, text);
  // A heartbeat that is stopped again and again must not flood the chat.
  if (!isInChat(api, session) || session.told === text) return;
  session.told = text;
  const { channelId, ...address } = session.chat;
  try {
    const channel = await api.runtime.channel.outbound.loadAdapter(channelId);
    await channel.sendText({ cfg: api.config, ...address, text });
  } catch (error) {
    warn(api, `loopbreak could not write to ${channelId}: ${error?.message}`);
  }
}

export function remindLater(api, session, text) {
  return addToNextTurn(api, session, { text, ttlMs: REMINDER_MS });
}

export async function abort(api, session, runId, { abort: handover, ending }) {
  if (session.ended === runId && runId) return;
  try {
    const { abortAgentHarnessRun } = await import("openclaw/plugin-sdk/agent-harness");
    // The run may have ended by itself, and another have begun.
    if (session.runId === runId) abortAgentHarnessRun(session.sessionId);
  } catch {
    warn(api, "loopbreak cannot end the run: this OpenClaw does not offer abortAgentHarnessRun");
    return;
  }
  session.ended = runId;
  tell(api, session, ending);
  addToNextTurn(api, session, { text: handover, idempotencyKey: "handover" });
}

async function addToNextTurn(api, { sessionKey, agentId }, injection) {
  try {
    await api.session.workflow.enqueueNextTurnInjection({ sessionKey, agentId, ...injection });
  } catch (error) {
    warn(api, `loopbreak could not leave a note for the agent's next turn: ${error?.message}`);
  }
}
