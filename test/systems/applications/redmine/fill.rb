# Gives a new Redmine what the rounds of client.mjs need, and prints the administrator's API key.
Redmine::DefaultData::Loader.load("en")
Setting.rest_api_enabled = "1"
Setting.notified_events = []
IssueCustomField.create!(name: "Reviewer", field_format: "user", is_for_all: true, trackers: Tracker.all)

admin = User.find_by(login: "admin") ||
        User.create!(firstname: "Ada", lastname: "Admin", mail: "admin@example.org") { |user| user.login = "admin" }
admin.update!(admin: true, must_change_passwd: false)
puts admin.api_key
