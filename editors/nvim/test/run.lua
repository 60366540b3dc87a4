-- Runs the plugin's tests: nvim --clean -l test/run.lua [PATTERN], with heatline-ls on PATH.
local folder = vim.fs.dirname(debug.getinfo(1, "S").source:sub(2))
package.path = folder .. "/?.lua;" .. package.path
local Editor = require("editor")

---A test fails by raising an error. It returns a reason if it has to be skipped.
---@alias test.Suite table<string, fun(editor: test.Editor): string?>

local counts = { passed = 0, skipped = 0, failed = 0 }
for _, suite in ipairs({ "marks", "commands", "installation" }) do
  for name, test in vim.spairs(require(suite .. "_test")) do
    if name:find(arg[1] or "") then
      local editor = Editor.new()
      local ok, reason = pcall(function()
        local skipped = test(editor)
        local raised = editor.channel and editor:lua("return vim.v.errmsg") or ""
        assert(raised == "", raised)
        return skipped
      end)
      editor:close()
      local outcome = not ok and "failed" or reason and "skipped" or "passed"
      counts[outcome] = counts[outcome] + 1
      io.write(("%-8s%s%s\n"):format(outcome, name, reason and ": " .. reason or ""))
      io.flush()
    end
  end
end
io.write(("%d passed, %d skipped, %d failed\n"):format(counts.passed, counts.skipped, counts.failed))
vim.cmd.cquit({ count = counts.failed == 0 and counts.passed > 0 and 0 or 1 })
