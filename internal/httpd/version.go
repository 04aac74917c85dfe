package httpd

// HadoopVersion is the release whose replies the /ws/v1 routes follow. Clients choose their behaviour by it.
const HadoopVersion = "3.4.2"
