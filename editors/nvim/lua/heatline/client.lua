-- Starts one server for each workspace and routes what it sends.
local config = require("heatline.config")
local marks = require("heatline.marks")

local M = {}

M.INSTALL_ADVICE = "Run `cargo install --locked --path .` in heatline's repository, or set the option `cmd`."

---@type table<integer, heatline.Status>
local statuses = {}

---@param client vim.lsp.Client
---@return heatline.Status?
function M.status(client)
  return statuses[client.id]
end

---@return vim.lsp.Client[]
function M.all()
  return vim.lsp.get_clients({ name = "heatline" })
end

---@param buffer integer
---@return vim.lsp.Client?
function M.of_buffer(buffer)
  return vim.lsp.get_clients({ name = "heatline", bufnr = buffer })[1]
end

local function announce_status()
  vim.api.nvim_exec_autocmds("User", { pattern = "HeatlineStatus", modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

---The project that Neovim is in keeps its submodules, and the library headers that belong to no project.
---@param buffer integer
---@return string
local function workspace_of(buffer)
  local markers = { { "perf.data", ".git" } }
  local cwd = vim.fn.getcwd()
  local current = vim.fs.root(cwd, markers)
  local path = vim.api.nvim_buf_get_name(buffer)
  if current and vim.fs.relpath(current, path) then
    return current
  end
  return vim.bo[buffer].buftype == "" and path ~= "" and vim.fs.root(path, markers) or current or cwd
end

---@type table<string, lsp.Handler>
local handlers = {
  ["heatline/status"] = function(_, status, context)
    local client = vim.lsp.get_client_by_id(context.client_id)
    if client then
      statuses[client.id] = status
      marks.refresh_all(client)
      announce_status()
    end
  end,
  ["heatline/show"] = function(_, content, context)
    local client = vim.lsp.get_client_by_id(context.client_id)
    if client then
      require("heatline.show").show(client, content)
    end
  end,
  ["window/showMessage"] = function(_, params)
    local levels = { vim.log.levels.ERROR, vim.log.levels.WARN }
    vim.notify(params.message, levels[params.type] or vim.log.levels.INFO)
  end,
}

---@param buffer integer
---@return boolean
local function holds_file(buffer)
  return vim.bo[buffer].buftype == "" and vim.startswith(vim.api.nvim_buf_get_name(buffer), "/")
end

---Attaches the server of the buffer's workspace, starting it if need be.
---@param buffer integer
---@return vim.lsp.Client?
function M.start(buffer)
  local attached = M.of_buffer(buffer)
  local cmd = config.get().cmd
  if attached or vim.fn.executable(cmd[1] or "") == 0 then
    return attached
  end
  local id = vim.lsp.start({
    name = "heatline",
    cmd = cmd,
    root_dir = vim.b[buffer].heatline_workspace or workspace_of(buffer),
    init_options = config.for_server(),
    capabilities = { experimental = { heatline = true } },
    handlers = handlers,
    on_attach = marks.follow,
    on_exit = vim.schedule_wrap(function(_, _, exited)
      statuses[exited] = nil
      for _, each in ipairs(vim.api.nvim_list_bufs()) do
        if holds_file(each) and not M.of_buffer(each) then
          marks.clear(each)
        end
      end
      announce_status()
    end),
  }, { bufnr = buffer, attach = holds_file(buffer) })
  return id and vim.lsp.get_client_by_id(id)
end

---@return string
function M.not_found_message()
  return ("heatline: cannot run `%s`. %s"):format(config.get().cmd[1], M.INSTALL_ADVICE)
end

---@param buffer integer
function M.attach(buffer)
  if holds_file(buffer) and not M.start(buffer) then
    vim.notify_once(M.not_found_message(), vim.log.levels.WARN)
  end
end

---Notes that a server pointed to a file, whose heat then comes from that server wherever the file lies.
---@param client vim.lsp.Client
---@param uri string
---@return integer buffer
function M.adopt(client, uri)
  local buffer = vim.uri_to_bufnr(uri)
  vim.b[buffer].heatline_workspace = client.root_dir
  return buffer
end

function M.reconfigure()
  for _, client in ipairs(M.all()) do
    client:notify("workspace/didChangeConfiguration", { settings = { heatline = config.for_server() } })
    marks.refresh_all(client)
  end
end

function M.restart()
  local buffers = { vim.api.nvim_get_current_buf() }
  for _, client in ipairs(M.all()) do
    for _, buffer in ipairs(vim.tbl_keys(client.attached_buffers)) do
      table.insert(buffers, buffer)
      vim.lsp.buf_detach_client(buffer, client.id)
    end
    client:stop()
  end
  vim.iter(buffers):each(M.attach)
end

return M
