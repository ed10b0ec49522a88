// An agent that knows nothing of loopbreak. Its one tool always fails.
// Usage: node agent.mjs PROXY_URL chat|responses|messages [stream]
import Anthropic from '@anthropic-ai/sdk'
import OpenAI from 'openai'

const [url, api, stream] = process.argv.slice(2)
const apiKey = process.env.LITELLM_API_KEY
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey })
const anthropic = new Anthropic({ baseURL: url, apiKey })
const parameters = { type: 'object', properties: { replicas: { type: 'integer' } } }
const history = [{ role: 'user', content: 'Deploy the service.' }]

function deploy() {
  console.log('deploy ran')
  return 'Error: config.yaml not found'
}

// Each makes one request, and gives the answer if the model has no more calls.
const steps = {
  async chat() {
    const tools = [{ type: 'function', function: { name: 'deploy', parameters } }]
    const request = { model: 'gpt', tools, messages: history }
    const { completions } = openai.chat
    const reply = await (stream ? completions.stream(request).finalChatCompletion() : completions.create(request))
    const { content, tool_calls } = reply.choices[0].message
    if (!tool_calls?.length) return content
    history.push({ role: 'assistant', content, tool_calls })
    history.push(...tool_calls.map((call) => ({ role: 'tool', tool_call_id: call.id, content: deploy() })))
  },
  async responses() {
    const request = { model: 'gpt', tools: [{ type: 'function', name: 'deploy', parameters }], input: history }
    const reply = await (stream ? openai.responses.stream(request).finalResponse() : openai.responses.create(request))
    const calls = reply.output.filter((item) => item.type === 'function_call')
    if (!calls.length) return reply.output.at(-1).content[0].text
    history.push(...calls.map(({ type, call_id, name, arguments: args }) => ({ type, call_id, name, arguments: args })))
    history.push(...calls.map(({ call_id }) => ({ type: 'function_call_output', call_id, output: deploy() })))
  },
  async messages() {
    const tools = [{ name: 'deploy', input_schema: parameters }]
    const request = { model: 'claude', max_tokens: 1000, tools, messages: history }
    const reply = await (stream ? anthropic.messages.stream(request).finalMessage() : anthropic.messages.create(request))
    const calls = reply.content.filter((block) => block.type === 'tool_use')
    if (!calls.length) return reply.content.at(-1).text
    const results = calls.map(({ id }) => ({ type: 'tool_result', tool_use_id: id, content: deploy(), is_error: true }))
    history.push({ role: 'assistant', content: reply.content }, { role: 'user', content: results })
  },
}

let answer
while (answer === undefined) answer = await steps[api]()
console.log(answer)
