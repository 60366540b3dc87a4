-- The plugin's public interface.
local M = {}

---Changes the options. Calling it is optional.
---@param options? heatline.Options
function M.setup(options)
  require("heatline.config").set(options or {})
  if package.loaded["heatline.client"] then
    require("heatline.client").reconfigure()
  end
end

---The recording and event shown in the current buffer, for a status line. Empty when there is no recording.
---@return string
function M.status()
  local clients = require("heatline.client")
  local client = clients.of_buffer(0)
  local status = client and clients.status(client)
  return status and status.state ~= "empty" and status.text or ""
end

---As status(), but safe to return from a function whose result is read as a 'statusline' format.
---@return string
function M.statusline()
  return (M.status():gsub("%%", "%%%%"))
end

return M
