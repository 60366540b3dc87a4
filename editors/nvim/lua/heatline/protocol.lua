---@meta
-- The shapes of the server's custom messages, which docs/language-server.md describes.

---@class heatline.Status
---@field state "loading"|"ready"|"empty"|"error"
---@field text string
---@field detail string
---@field warnings string[]

---@class heatline.Mark
---@field line integer
---@field level integer
---@field label string
---@field stale boolean

---@class heatline.ServerCommand
---@field command string
---@field name string
---@field title string

---@class heatline.Choice
---@field label string
---@field description? string
---@field current? boolean
---@field command lsp.Command

---@class heatline.Pick
---@field title string
---@field items heatline.Choice[]

---@class heatline.Locations
---@field title string
---@field items { location: lsp.Location, label: string }[]

---@class heatline.Link
---@field line integer
---@field location lsp.Location

---@class heatline.Document
---@field title string
---@field language string
---@field text string
---@field line integer
---@field marks heatline.Mark[]
---@field links heatline.Link[]

---@class heatline.Run
---@field title string
---@field argv string[]|vim.NIL
---@field cwd string
