-- The options: defaults, then vim.g.heatline, then what setup() was given.
local M = {}

---@class heatline.Config
---@field cmd string[] The server's command line.
---@field filetypes string[] Where the server attaches by itself.
---@field auto_start boolean When false, nothing starts until the first :Heatline.
---@field signs boolean A bar in the sign column.
---@field background boolean A tint on the hotter lines.
---@field virtual_text boolean The cost at the end of the line.
---@field server table<string, any> The server's own options.

---@class (partial) heatline.Options: heatline.Config

---@type heatline.Config
local defaults = {
  cmd = { "heatline-ls" },
  filetypes = { "c", "cpp", "cuda", "objc", "rust", "go", "zig", "fortran", "asm" },
  auto_start = true,
  signs = true,
  background = true,
  virtual_text = true,
  server = {},
}

---@type heatline.Options
local given = {}

---@param options heatline.Options
function M.set(options)
  given = options
end

---@return table<string, any>
local function chosen()
  return vim.tbl_deep_extend("force", type(vim.g.heatline) == "table" and vim.g.heatline or {}, given)
end

---What is wrong with the user's options, by name. get() ignores those options.
---@return table<string, string>
function M.problems()
  local problems = {}
  for name, value in pairs(chosen()) do
    if defaults[name] == nil then
      problems[name] = ("unknown option `%s`"):format(name)
    elseif type(value) ~= type(defaults[name]) then
      problems[name] = ("option `%s` must be a %s, not a %s"):format(name, type(defaults[name]), type(value))
    end
  end
  return problems
end

---@return heatline.Config
function M.get()
  local options = chosen()
  for name, problem in pairs(M.problems()) do
    options[name] = nil
    vim.notify_once("heatline: " .. problem, vim.log.levels.WARN)
  end
  return vim.tbl_extend("force", defaults, options)
end

---The options to send to the server. Its inlay hints would only repeat the virtual text.
---@return table<string, any>
function M.for_server()
  local config = M.get()
  return vim.tbl_extend("keep", config.server, { inlayHints = not config.virtual_text })
end

return M
