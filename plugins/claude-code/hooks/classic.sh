# Hands a classic hook's event to the engine. With `start` it looks for Python afresh.
remembered=$CLAUDE_PLUGIN_DATA/python
python=
[ "$1" != start ] && [ -r "$remembered" ] && IFS= read -r python <"$remembered"
if [ ! -x "$python" ]; then
  python=$(/bin/sh "$CLAUDE_PLUGIN_ROOT/hooks/find-python.sh")
  [ -d "$CLAUDE_PLUGIN_DATA" ] && printf '%s\n' "$python" >"$remembered"
fi
entry=$CLAUDE_PLUGIN_ROOT/loopbreak/hosts/entry.py
[ -f "$entry" ] || entry=$(/bin/sh "$CLAUDE_PLUGIN_ROOT/hooks/find-engine.sh")
[ -n "$python" ] && [ -n "$entry" ] && exec "$python" -I -S "$entry" claude-code
[ "$1" = start ] || exit 0
if [ -z "$python" ]; then
  echo '{"systemMessage": "loopbreak is off: it found no Python 3.9 or newer on the PATH. Install one (on a Mac: xcode-select --install), then restart Claude Code."}'
else
  echo '{"systemMessage": "loopbreak is off: this copy of the plugin lacks its engine. Install the plugin again, then restart Claude Code."}'
fi
