; What was simplified in the meaning of Add.
; `unsat` shows: (1 = 1) = true
(set-logic ALL)
(assert (not (= (= 1 1) true)))
(check-sat)
