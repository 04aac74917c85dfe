package httpd

// HadoopVersion is the version whose replies the /ws/v1 routes follow. Clients choose their behaviour by it.
const HadoopVersion = "3.4.2"

// YarnList gives YARN's {"apps": {"app": [...]}}, whose inner object is empty if the list is.
func YarnList(plural, singular string, items []map[string]any) map[string]any {
	inner := map[string]any{}
	if len(items) > 0 {
		inner[singular] = items
	}
	return map[string]any{plural: inner}
}
