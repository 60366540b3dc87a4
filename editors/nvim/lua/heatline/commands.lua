-- :Heatline. The server lists its commands and their values, so a newer server needs no newer plugin.
local clients = require("heatline.client")
local document = require("heatline.document")

local M = {}

local START_TIMEOUT_MS = 10000
local COMPLETION_TIMEOUT_MS = 1000

---@param timeout integer
---@return vim.lsp.Client?
local function current_client(timeout)
  local client = document.source_at_cursor() or clients.start(vim.api.nvim_get_current_buf())
  if client and not client.initialized then
    vim.wait(timeout, function()
      return client.initialized or client:is_stopped()
    end)
  end
  return client
end

---@param client vim.lsp.Client?
---@param method string
---@param params? table
---@return any[]
local function ask_for_list(client, method, params)
  ---@diagnostic disable-next-line: param-type-mismatch
  local response = client and client.initialized and client:request_sync(method, params, COMPLETION_TIMEOUT_MS, 0)
  return response and response.result or {}
end

---@type table<vim.lsp.Client, heatline.ServerCommand[]>
local known_commands = setmetatable({}, { __mode = "k" })

---@param client vim.lsp.Client?
---@return heatline.ServerCommand[]
local function server_commands(client)
  if client and vim.tbl_isempty(known_commands[client] or {}) then
    known_commands[client] = ask_for_list(client, "heatline/commands")
  end
  return known_commands[client] or {}
end

---@param commands heatline.ServerCommand[]
---@param name string
---@return heatline.ServerCommand?
local function named(commands, name)
  return vim.iter(commands):find(function(command)
    return command.name == name
  end)
end

---@param client vim.lsp.Client
---@param command lsp.Command
function M.execute(client, command)
  local params = { command = command.command, arguments = command.arguments }
  client:request("workspace/executeCommand", params, function(failure)
    if failure then
      vim.notify("heatline: " .. failure.message, vim.log.levels.ERROR)
    end
  end, 0)
end

---@param client vim.lsp.Client
---@return table
local function cursor(client)
  local _, source = document.source_at_cursor()
  if source then
    return { textDocument = { uri = source.uri }, position = source.range.start }
  end
  return client.attached_buffers[vim.api.nvim_get_current_buf()]
      and vim.lsp.util.make_position_params(0, client.offset_encoding)
    or vim.empty_dict()
end

---@type table<string, { title: string, run: fun(client: vim.lsp.Client) }>
local own_commands = {
  status = {
    title = "Describe the recording",
    run = function(client)
      ---@diagnostic disable-next-line: param-type-mismatch
      client:request("heatline/status", nil, function(failure, status)
        vim.notify(failure and "heatline: " .. failure.message or status.text .. "\n" .. status.detail)
      end, 0)
    end,
  },
  toggle = { title = "Hide or show the marks", run = require("heatline.marks").toggle },
  restart = { title = "Restart the server", run = clients.restart },
}

---@param client vim.lsp.Client?
---@return { name: string, title: string }[]
local function all_commands(client)
  local commands = vim.list_slice(server_commands(client))
  for name, command in vim.spairs(own_commands) do
    table.insert(commands, { name = name, title = command.title })
  end
  return commands
end

---@param client vim.lsp.Client
local function offer_commands(client)
  vim.ui.select(all_commands(client), {
    prompt = "Heatline",
    format_item = function(command)
      return ("%-16s %s"):format(command.name, command.title)
    end,
  }, function(command)
    if command then
      M.run(command.name)
    end
  end)
end

---@param arguments string The command's name, then its value, which may hold spaces.
function M.run(arguments)
  local name, value = arguments:match("^%s*(%S*)%s*(.-)%s*$")
  local client = current_client(START_TIMEOUT_MS)
  if not client then
    return vim.notify(clients.not_found_message(), vim.log.levels.ERROR)
  elseif name == "" then
    return offer_commands(client)
  elseif own_commands[name] then
    return own_commands[name].run(client)
  end

  local commands = server_commands(client)
  local command = named(commands, name)
  if command then
    local argument = cursor(client)
    argument.value = value ~= "" and value or nil
    M.execute(client, { title = command.title, command = command.command, arguments = { argument } })
  elseif #commands == 0 then
    vim.notify("heatline: the server does not answer; see :checkhealth heatline", vim.log.levels.ERROR)
  else
    vim.notify(("heatline: no command `%s`; :Heatline lists them"):format(name), vim.log.levels.ERROR)
  end
end

---@param line string The command line up to the cursor.
---@return string[]
function M.complete(line)
  local client = current_client(COMPLETION_TIMEOUT_MS)
  local arguments = line:match("Hea%a*%s+(.*)") or ""
  local name, typed = arguments:match("^(%S+)%s+(.*)")
  local candidates
  if name then
    local command = named(server_commands(client), name)
    candidates = command and ask_for_list(client, "heatline/completeCommand", { command = command.command }) or {}
  else
    typed = arguments
    candidates = vim.tbl_map(function(command)
      return command.name
    end, all_commands(client))
  end

  -- Neovim replaces only the last word, and a value may have several.
  local last_word = typed:find("%S*$")
  local matches = {}
  for _, candidate in ipairs(candidates) do
    if vim.startswith(candidate, typed) then
      table.insert(matches, candidate:sub(last_word))
    end
  end
  return matches
end

return M
