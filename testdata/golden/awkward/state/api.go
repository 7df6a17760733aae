package state

//mats:request S.get
//mats:reply S.get
type Message struct{}
