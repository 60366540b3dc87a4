-- Getting the plugin and the server in place, and being told when they are not.
---@type test.Suite
local tests = {}

tests["vim.pack installs it from the repository, with setup() and help"] = function(editor)
  local origin = editor.home .. "/heatline"
  vim.fn.mkdir(origin)
  editor:run({ "cp", "-R", "--parents", "lua", "plugin", "editors/nvim", origin }, editor.repository)
  editor:run({ "git", "init", "--quiet" }, origin)
  editor:run({ "git", "add", "." }, origin)
  editor:run({ "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Add" }, origin)
  local init = "vim.pack.add({ %q }, { confirm = false }); require('heatline').setup({ signs = false })"
  editor:open_example("c/ledger.c", init:format("file://" .. origin))
  editor:sees("^ +7 .*// hot line +.*%d%%")
  editor:command("help :Heatline-assembly")
  editor:has_cursor_on("%*:Heatline%-assembly%*")
end

tests["it works from its own folder, loaded late"] = function(editor)
  editor:open_example("c/ledger.c", "")
  editor:lua(
    "vim.opt.runtimepath:append(...); vim.cmd.runtime('plugin/heatline.lua')",
    editor.repository .. "/editors/nvim"
  )
  editor:sees("// hot line +.*%d%%")
end

tests["the help's tags are up to date, and it covers every command"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees("// hot line +.*%d%%")
  editor:copy("editors/nvim/doc/heatline.txt")
  vim.cmd.helptags(vim.fn.fnameescape(editor.workspace))
  local tags = vim.fn.readfile(editor.repository .. "/editors/nvim/doc/tags")
  assert(vim.deep_equal(tags, vim.fn.readfile(editor.workspace .. "/tags")), "run :helptags editors/nvim/doc")
  for _, name in ipairs(editor:lua("return vim.fn.getcompletion('Heatline ', 'cmdline')")) do
    editor:command("help :Heatline-" .. name)
    editor:has_cursor_on(vim.pesc("*:Heatline-" .. name .. "*"))
  end
end

tests["checkhealth describes the server and the recording"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees("// hot line +.*%d%%")
  editor:command("checkhealth heatline")
  editor:sees("OK heatline.* %d+%.%d+")
  editor:sees("OK perf%.data")
  editor:sees_no("ERROR")
end

tests["a missing server and a wrong option each get a remedy"] = function(editor)
  local init = "vim.g.heatline = { cmd = { 'no-such-server' }, sings = true }; vim.opt.runtimepath:prepend(%q)"
  editor:open_example("c/ledger.c", init:format(editor.repository))
  editor:is_told("cannot run `no%-such%-server`.*cargo install")
  editor:command("checkhealth heatline")
  editor:sees("ERROR unknown option .*sings")
  editor:sees("ERROR Cannot run .*no%-such%-server")
end

return tests
