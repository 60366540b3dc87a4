-- A real Neovim in a child process, with a workspace of its own. Tests type keys and read its screen.
local TIMEOUT_MS = 60000

local repository = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h:h:h")

---@class test.Editor
---@field home string
---@field workspace string
---@field channel? integer
local Editor = { repository = repository }
Editor.__index = Editor

---@return test.Editor
function Editor.new()
  local home = vim.fn.tempname()
  local workspace = home .. "/my projéct"
  vim.fn.mkdir(workspace, "p")
  return setmetatable({ home = home, workspace = workspace }, Editor)
end

---Copies files into the workspace, all with one time, so that no source looks newer than its binary.
---@param pattern string From the repository's root.
function Editor:copy(pattern)
  local time = os.time() - 3600
  for _, file in ipairs(vim.fn.globpath(repository, pattern, true, true)) do
    local name = vim.fs.basename(file)
    if name == "perf.data" or not name:match("%.data$") then
      local copy = vim.fs.joinpath(self.workspace, name)
      assert(vim.uv.fs_copyfile(file, copy))
      assert(vim.uv.fs_utime(copy, time, time))
    end
  end
end

---Runs a program that must succeed.
---@param argv string[]
---@param cwd? string The workspace by default.
function Editor:run(argv, cwd)
  local result = vim.system(argv, { cwd = cwd or self.workspace, text = true }):wait()
  assert(result.code == 0, result.stderr)
end

local collect_messages = [[
  _G.messages = {}
  vim.notify = function(message) table.insert(_G.messages, message) end
  vim.o.columns, vim.o.lines, vim.o.number, vim.o.termguicolors, vim.o.swapfile = 200, 70, true, true, false
]]

---@param file string
---@param init? string The user's init.lua. By default it puts the repository on 'runtimepath'.
function Editor:start(file, init)
  local init_file = self.home .. "/init.lua"
  init = collect_messages .. (init or ("vim.opt.runtimepath:prepend(%q)"):format(repository))
  vim.fn.writefile(vim.split(init, "\n"), init_file)
  local env = {}
  for _, kind in ipairs({ "CONFIG", "DATA", "STATE", "CACHE" }) do
    env["XDG_" .. kind .. "_HOME"] = self.home .. "/" .. kind:lower()
  end
  local argv = { vim.v.progpath, "--embed", "--headless", "-i", "NONE", "-u", init_file, file }
  self.channel = vim.fn.jobstart(argv, { rpc = true, cwd = self.workspace, env = env })
  self:wait_for("Neovim to start", function()
    return self:lua("return vim.v.vim_did_enter == 1")
  end)
end

---Starts on one of the recorded programs in tests/fixtures/profiles.
---@param example string Such as "c/ledger.c".
---@param init? string
function Editor:open_example(example, init)
  self:copy("tests/fixtures/profiles/" .. vim.fs.dirname(example) .. "/*")
  self:start(vim.fs.basename(example), init)
end

function Editor:close()
  if self.channel then
    vim.rpcnotify(self.channel, "nvim_command", "qall!")
    vim.fn.jobwait({ self.channel }, 5000)
    vim.fn.jobstop(self.channel)
  end
  vim.fn.delete(self.home, "rf")
end

---@param code string
---@return any
function Editor:lua(code, ...)
  return vim.rpcrequest(self.channel, "nvim_exec_lua", code, { ... })
end

---@param keys string
function Editor:type(keys)
  self:lua("vim.api.nvim_feedkeys(vim.keycode(...), 'tx', false)", keys)
end

---@param command string
function Editor:command(command)
  vim.rpcrequest(self.channel, "nvim_command", command)
end

---@return string[]
function Editor:screen()
  return self:lua([[
    vim.cmd.redraw()
    local rows = {}
    for row = 1, vim.o.lines do
      local cells = {}
      for column = 1, vim.o.columns do cells[column] = vim.fn.screenstring(row, column) end
      rows[row] = table.concat(cells):gsub("%s+$", "")
    end
    return rows
  ]])
end

---@generic T
---@param what string
---@param probe fun(): T?
---@return T
function Editor:wait_for(what, probe)
  local deadline = vim.uv.hrtime() + TIMEOUT_MS * 1e6
  while vim.uv.hrtime() < deadline do
    local found = probe()
    if found then
      return found
    end
    vim.wait(20)
  end
  local messages = self:lua("return table.concat(_G.messages, '\\n') .. vim.fn.execute('messages')")
  error(("Waited in vain for %s.\n%s\n%s"):format(what, table.concat(self:screen(), "\n"), messages), 0)
end

---@param pattern string
---@return string?
function Editor:row(pattern)
  return vim.iter(self:screen()):find(function(row)
    return row:find(pattern) ~= nil
  end)
end

---Waits for a row of the screen to match.
---@param pattern string
---@return string
function Editor:sees(pattern)
  return self:wait_for("a row like " .. pattern, function()
    return self:row(pattern)
  end)
end

---@param pattern string
function Editor:sees_no(pattern)
  self:wait_for("no row like " .. pattern, function()
    return not self:row(pattern)
  end)
end

---@param pattern string
function Editor:is_told(pattern)
  self:wait_for("a message like " .. pattern, function()
    return self:lua("return table.concat(_G.messages, '\\n')"):find(pattern)
  end)
end

---@param pattern string
function Editor:has_cursor_on(pattern)
  self:wait_for("the cursor on a line like " .. pattern, function()
    return self:lua("return vim.api.nvim_get_current_line()"):find(pattern)
  end)
end

return Editor
