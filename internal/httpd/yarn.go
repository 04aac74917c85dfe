package httpd

// YarnList gives YARN's {"apps": {"app": [...]}}, whose inner object is empty if the list is.
func YarnList(plural, singular string, items []map[string]any) map[string]any {
	inner := map[string]any{}
	if len(items) > 0 {
		inner[singular] = items
	}
	return map[string]any{plural: inner}
}
