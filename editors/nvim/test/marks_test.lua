-- Heat on the lines, and how it follows edits and recordings.
---@type test.Suite
local tests = {}

local COST = "// hot line +(.*%d%%.*)"

for example, line in pairs({ ["c/ledger.c"] = 7, ["cpp/chase.cpp"] = 20, ["rust/collatz.rs"] = 27 }) do
  tests["the hot line of " .. example .. " is marked, and its mark follows an edit"] = function(editor)
    editor:open_example(example)
    local label = editor:sees("^█ +" .. line .. " .*" .. COST):match(COST)
    editor:type("ggO// one<CR>two<Esc>")
    local moved = "^█ +" .. line + 2 .. " .*// hot line +" .. vim.pesc(label)
    editor:sees(moved)

    -- Extmarks move by themselves. Drawing them afresh shows that the server has followed too.
    editor:command("Heatline toggle")
    editor:sees_no(COST)
    editor:command("Heatline toggle")
    editor:sees(moved)
  end
end

for form, change in pairs({
  ["CRLF and a byte-order mark"] = function(text)
    return "\239\187\191" .. text:gsub("\n", "\r\n")
  end,
  ["mixed line ends"] = function(text)
    return text:gsub("\n", "\r\n", 7)
  end,
  ["Latin-1 and tabs"] = function(text)
    return text:gsub("// hot", "/* caf\233 */ // hot"):gsub("    ", "\t")
  end,
}) do
  tests["a source with " .. form .. " has its marks"] = function(editor)
    editor:copy("tests/fixtures/profiles/c/*")
    local path = editor.workspace .. "/ledger.c"
    local saved, text = assert(vim.uv.fs_stat(path)).mtime.sec, vim.fn.readblob(path)
    local file = assert(io.open(path, "wb"))
    file:write((change(text)))
    file:close()
    assert(vim.uv.fs_utime(path, saved, saved))
    editor:start("ledger.c")
    editor:sees("^█ +7 .*// hot line.*%d%% self$")
  end
end

tests["a changed line is stale until the change is undone"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees("^█ +7 ")
  editor:type("7Gf/r*")
  editor:sees("^┆ +7 .*amount %* parts")
  editor:type("u")
  editor:sees("^█ +7 .*amount / parts")
end

tests["a deleted line's cost goes to no neighbour"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees("^█ +7 ")
  editor:command("7delete | Heatline toggle")
  editor:command("Heatline toggle")
  editor:sees(" 10 .*// first caller .*%d%%")
  editor:sees("^ +7 }$")
  editor:sees("^ +8$")
end

tests["a recording that appears later is shown, and a damaged one is reported"] = function(editor)
  editor:copy("tests/fixtures/profiles/c/ledger*")
  editor:run({ "git", "init", "--quiet" })
  editor:start("ledger.c")
  editor:wait_for("advice on how to record", function()
    editor:command("Heatline status")
    return editor:lua("return _G.messages[#_G.messages] or ''"):find("record %-")
  end)
  assert(editor:lua("return require('heatline').status()") == "")

  editor:copy("tests/fixtures/profiles/c/perf.data")
  editor:sees(COST)
  assert(editor:lua("return require('heatline').status()"):find("perf%.data.*cpu%-clock"))

  vim.fn.writefile({ "not a recording" }, editor.workspace .. "/perf.data")
  editor:sees_no(COST)
  editor:copy("tests/fixtures/profiles/c/perf.data")
  editor:sees(COST)
end

tests["options change what is drawn, without a restart"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees(COST)
  editor:lua("require('heatline').setup({ virtual_text = false })")
  editor:sees("^█ +7 .*// hot line$")
  editor:lua("require('heatline').setup({ signs = false })")
  editor:sees("^ +7 .*" .. COST)
end

tests["tints follow the background, and the user's own colours stay"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees(COST)
  local function colour(group, part)
    return editor:lua("return vim.api.nvim_get_hl(0, { name = ... })", group)[part]
  end
  assert(colour("HeatlineLine5", "bg") % 256 < 128)
  editor:command("set background=light")
  assert(colour("HeatlineLine5", "bg") % 256 > 128)
  editor:command("highlight Heatline5 guifg=#123456")
  editor:command("doautocmd ColorScheme")
  assert(colour("Heatline5", "fg") == 0x123456)
end

tests["marks survive a restart and a reload of the file"] = function(editor)
  editor:open_example("c/ledger.c")
  editor:sees(COST)
  editor:command("Heatline restart")
  editor:type("7GA!<Esc>")
  editor:sees("^┆ +7 ")
  editor:command("edit!")
  editor:sees("^█ +7 ")
  editor:type("7GA!<Esc>")
  editor:sees("^┆ +7 ")
end

return tests
