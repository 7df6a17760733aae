package x

//mats:request X.get
//mats:reply X.get
type Message struct{}
