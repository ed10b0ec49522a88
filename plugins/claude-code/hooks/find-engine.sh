# Prints the path of the engine's entry, or nothing. The plugin reaches it by a symbolic link, which git writes as a
# plain file under core.symlinks=false. The clone itself then has it: round the plugin, or beside Claude Code's cache.
plugin=${0%/*}/..
for package in loopbreak ../../src/loopbreak ../../../../marketplaces/loopbreak/src/loopbreak; do
  [ -f "$plugin/$package/hosts/entry.py" ] && printf '%s' "$plugin/$package/hosts/entry.py" && break
  [ -f "$plugin/loopbreak" ] || break
done
