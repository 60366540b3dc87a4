-- :Heatline and what it opens.
---@type test.Suite
local tests = {}

---@param editor test.Editor
---@param example string
local function open_hot(editor, example)
  editor:open_example(example)
  editor:sees("// hot line +.*%d%%")
end

tests["commands and their values complete"] = function(editor)
  open_hot(editor, "c/ledger.c")
  for line, expected in pairs({ ["Heatline as"] = "^assembly$", ["Heatline event cpu"] = "^cpu%-clock" }) do
    editor:wait_for("a completion of " .. line, function()
      local matches = editor:lua("return vim.fn.getcompletion(..., 'cmdline')", line)
      return #matches == 1 and matches[1]:find(expected)
    end)
  end
  editor:command("Heatline nonsense")
  editor:is_told("no command `nonsense`")
end

tests["the hot lines fill the quickfix list, the hottest first"] = function(editor)
  open_hot(editor, "cpp/chase.cpp")
  editor:command("Heatline lines")
  editor:sees("chase%.cpp|20|.*%d%%")
  editor:command("cfirst")
  editor:has_cursor_on("// hot line")
end

tests["the next hot line and the hottest callee are a jump away"] = function(editor)
  open_hot(editor, "c/ledger.c")
  editor:command("Heatline next")
  editor:has_cursor_on("// hot line")
  editor:type("14Gj")
  editor:command("Heatline callee")
  editor:has_cursor_on("// first caller")
  editor:type("<C-o>")
  editor:has_cursor_on("// second caller")
end

tests["a choice among recordings goes through vim.ui.select"] = function(editor)
  open_hot(editor, "c/ledger.c")
  local other = editor.workspace .. "/an older.data"
  editor:run({ "cp", editor.repository .. "/tests/fixtures/profiles/c/zstd.data", other })
  assert(vim.uv.fs_utime(other, 1e9, 1e9))
  editor:lua([[
    vim.ui.select = function(items, options, choose)
      choose(vim.iter(items):find(function(item) return options.format_item(item):find("an older") end))
    end
  ]])
  editor:command("Heatline recording")
  editor:wait_for("the other recording", function()
    return editor:lua("return require('heatline').status()"):find("an older%.data")
  end)
end

tests["the assembly and the source are linked both ways"] = function(editor)
  open_hot(editor, "c/ledger.c")
  local function lit_lines()
    return editor:lua([[
      vim.api.nvim_exec_autocmds("CursorMoved", {})
      local buffer = vim.fn.winbufnr(vim.fn.winnr("#"))
      local lit = vim.api.nvim_buf_get_extmarks(buffer, vim.api.nvim_create_namespace("heatline.linked"), 0, -1, {})
      return vim.iter(lit):map(function(mark) return vim.fn.getbufoneline(buffer, mark[2] + 1) end):join("\n")
    ]])
  end
  editor:type("7G")
  editor:command("Heatline assembly")
  editor:has_cursor_on(" div")
  assert(lit_lines():find("// hot line"))

  editor:type("<C-w>pggO// one<Esc>8G")
  assert(lit_lines():find(" div"))
  editor:type("gg<C-w>p<CR>")
  editor:has_cursor_on("// hot line")

  editor:command("Heatline assembly")
  editor:has_cursor_on(" div")
  assert(editor:lua("return vim.fn.winnr('$')") == 2)
  editor:type("q")
  editor:sees_no(" div[lq]? ")
end

tests["a struct shows its fields' heat, and a field lists its accesses"] = function(editor)
  open_hot(editor, "cpp/chase.cpp")
  editor:sees("// hot line .*next")
  editor:sees("^█ +9 +Node %*next; +.*%d%%")
  editor:type("9G$h")
  editor:command("Heatline accesses")
  editor:sees("chase%.cpp|20|.*%d%%")
end

tests["the flame graph is written and opened"] = function(editor)
  open_hot(editor, "c/ledger.c")
  editor:lua("vim.ui.open = function(path) _G.opened = path end")
  editor:command("Heatline flame")
  editor:is_told("flame%-graph%.svg")
  assert(table.concat(vim.fn.readfile(editor:lua("return _G.opened"))):find("<svg.*settle"))
end

tests["a fixed line shows its gain after recording again"] = function(editor)
  local probe = { "perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", "-o", "../probe", "true" }
  if not pcall(editor.run, editor, probe) then
    return "perf is missing, or may not record here"
  end
  local build = { "cc", "-O0", "-g", "-o", "primes", "primes.c" }
  editor:copy("editors/fixtures/primes.c")
  editor:run(build)
  editor:start("primes.c")
  editor:lua("vim.ui.input = function(_, answer) answer('./primes') end")
  editor:command("Heatline record")
  editor:sees("^█ +5 .*// hot line +.*%d%%")
  editor:sees("Process exited 0")

  editor:command("5substitute/d < n/d * d <= n/ | write")
  editor:sees("^┆ +5 ")
  editor:run(build)
  editor:command("Heatline record")
  editor:sees("// hot line .*▼ %-%d%d+")
end

return tests
