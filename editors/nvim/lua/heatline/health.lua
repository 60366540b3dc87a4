-- :checkhealth heatline
local clients = require("heatline.client")
local config = require("heatline.config")

local health = vim.health
local M = {}

local function check_options()
  local problems = config.problems()
  for _, problem in vim.spairs(problems) do
    health.error(problem, "See :help heatline-options")
  end
  if vim.tbl_isempty(problems) then
    health.ok("The options are valid")
  end
end

local function check_programs()
  local cmd = config.get().cmd
  if vim.fn.executable(cmd[1] or "") == 0 then
    health.error(("Cannot run `%s`"):format(cmd[1]), clients.INSTALL_ADVICE)
  else
    local result = vim.system(vim.list_extend(vim.list_slice(cmd), { "--version" }), { text = true }):wait(5000)
    if result.code == 0 then
      health.ok(("%s (%s)"):format(vim.trim(result.stdout), vim.fn.exepath(cmd[1])))
    else
      health.error(("`%s --version` failed: %s"):format(cmd[1], vim.trim(result.stderr or "")), clients.INSTALL_ADVICE)
    end
  end

  if vim.fn.executable("perf") == 1 then
    health.ok(("perf (%s)"):format(vim.fn.exepath("perf")))
  else
    health.warn("perf is not on PATH", "Only `:Heatline record` needs it. Install your distribution's perf package.")
  end
  if config.get().background and not vim.o.termguicolors then
    health.info("Hot lines get a background only with 'termguicolors'")
  end
end

---@param client vim.lsp.Client
local function check_workspace(client)
  health.start("Workspace " .. client.root_dir)
  local status = clients.status(client)
  if not status then
    return health.info("The server is starting")
  end
  local reports = { ready = health.ok, empty = health.warn, error = health.error }
  local report = reports[status.state] or health.info
  report(status.text .. "\n" .. status.detail)
end

function M.check()
  health.start("Installation")
  check_options()
  check_programs()
  if #clients.all() == 0 then
    health.info("No server is running. Open a source file or run :Heatline.")
  end
  vim.iter(clients.all()):each(check_workspace)
end

return M
